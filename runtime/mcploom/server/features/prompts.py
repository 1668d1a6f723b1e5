"""Prompts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mcploom.errors import DefinitionError, InvalidValueError
from mcploom.jsonrpc import Wire
from mcploom.server.features.catalog import define
from mcploom.server.features.content import block_of
from mcploom.server.features.entry import FunctionEntry, Options
from mcploom.server.request import Request

if TYPE_CHECKING:
    from mcploom.server.core import Core


class Prompt(FunctionEntry):
    result_kind = "GetPromptResult"

    def __init__(self, core: "Core", function: Any, name: str | None, options: Options) -> None:
        listed = core.to_wire(options.get("definition"))
        super().__init__(core, function, options, listed and _schema_of(listed.get("arguments") or []))
        signature = self.function.signature
        if signature.takes_extras and not listed:
            raise DefinitionError(f"{signature.name} takes **kwargs, which a prompt cannot list")
        arguments = [
            {"name": key}
            | {word: each.schema[word] for word in ("title", "description") if word in each.schema}
            | {"required": each.required}
            for key, each in signature.parameters.items()
        ]
        derived = {"name": name or signature.name, "description": signature.description}
        self.definition = define(core, "Prompt", {**derived, "arguments": arguments}, options)

    async def serve(self, request: Request, arguments: Wire) -> Wire:
        # Hosts send a field that the user left blank as "", which only text can take.
        parameters = self.function.signature.parameters
        filled = {
            key: value
            for key, value in arguments.items()
            if value or key not in parameters or parameters[key].takes_empty_text()
        }
        return await super().serve(request, filled)

    async def render(self, request: Request, value: Any) -> Wire:
        messages = [self._message(each) for each in (value if isinstance(value, list | tuple) else [value])]
        described = {key: self.definition[key] for key in ("description",) if key in self.definition}
        return self.core.checked(request, {**described, "messages": messages})

    def _message(self, value: Any) -> Any:
        protocol = self.core.protocol
        if value is None:
            raise InvalidValueError("a message of the prompt is None")
        if protocol.kind_of(type(value)) == "PromptMessage":
            return value
        role, content = "user", value
        if isinstance(value, Mapping) and value.keys() == {"role", "content"}:
            role, content = value["role"], value["content"]
            if isinstance(content, Mapping):
                return value
        return {"role": role, "content": block_of(protocol, content)}


def _schema_of(arguments: list[Wire]) -> Wire:
    return {
        "type": "object",
        "properties": {each["name"]: {"type": "string"} for each in arguments},
        "required": [each["name"] for each in arguments if each.get("required")],
        "additionalProperties": False,
    }
