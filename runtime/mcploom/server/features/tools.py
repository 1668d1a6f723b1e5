"""Tools."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from mcploom import headers, types
from mcploom.errors import DefinitionError, InvalidValueError, SchemaError, ToolError
from mcploom.jsonrpc import Wire
from mcploom.schemas import Validator
from mcploom.server.features.catalog import define
from mcploom.server.features.content import as_data, as_text, blocks_of, mentions_content, text_block
from mcploom.server.features.entry import FunctionEntry, Options
from mcploom.server.functions.shape import Shape, shape_of
from mcploom.server.functions.signature import union_members
from mcploom.server.request import Request

if TYPE_CHECKING:
    from mcploom.server.core import Core

_NAME = re.compile(r"[A-Za-z0-9_.\-/]{1,128}")
_READY_MADE = ("CallToolResult", "InputRequiredResult")


class ToolOptions(Options, total=False):
    annotations: types.ToolAnnotations | Mapping[str, Any]
    input_schema: Mapping[str, Any]
    """Stands in for the one that the signature gives. Arguments without a parameter go to `**kwargs`."""
    output_schema: Mapping[str, Any]
    structured_output: bool
    """False sends the result as text alone, with no output schema."""
    task: bool | Literal["optional", "required"]
    """Lets the call go on as a durable task, for clients that have the Tasks extension."""


@dataclass(frozen=True)
class Header:
    """Has clients repeat an argument as `Mcp-Param-<name>`: `Annotated[str, Header("Region")]`."""

    name: str

    def __get_pydantic_json_schema__(self, schema: Any, handler: Callable[[Any], Wire]) -> Wire:
        return {**handler(schema), headers.ANNOTATION: self.name}


class Tool(FunctionEntry):
    result_kind = "CallToolResult"
    refusal = ToolError

    def __init__(self, core: Core, function: Any, name: str | None, options: ToolOptions) -> None:
        listed = core.to_wire(options.get("definition") or {})
        stated_input = listed.get("inputSchema", options.get("input_schema"))
        super().__init__(core, function, options, stated_input)
        signature = self.function.signature
        name = signature.name if name is None else name
        if not listed and not _NAME.fullmatch(name):
            raise DefinitionError(f"{name!r} is not a tool name: give name= 1 to 128 of A-Z a-z 0-9 _ - .")
        if signature.takes_extras and stated_input is None:
            raise DefinitionError(f"{name} takes **kwargs, so it needs an input_schema= to describe them")
        self._structured = options.get("structured_output", True)
        self._shape: Shape | None = None
        self._wraps = self._promises_content = False
        self._output = listed.get("outputSchema", options.get("output_schema"))
        if self._output is None and self._structured and not listed:
            self._derive_output(name, signature.returns)
        derived: Wire = {"name": name, "description": signature.description}
        derived |= {"inputSchema": self.function.schema, "outputSchema": self._output}
        self.definition = define(core, "Tool", derived, options, ["annotations"])
        _refuse_misspelt_hints(core, options.get("annotations"))
        self.mirrors: headers.Mirrors = {}
        try:
            self.mirrors = headers.find_mirrors(self.function.schema)
            if not listed:
                _check_stated(stated_input, options.get("output_schema"))
        except SchemaError as error:
            # A definition is someone else's, and must not keep the server's other tools from being served.
            if not listed:
                raise DefinitionError(f"Tool {name}: {error}") from None

    def _derive_output(self, name: str, returns: Any) -> None:
        protocol = self.core.protocol
        members = union_members(returns)
        data = [each for each in members if protocol.kind_of(each) not in _READY_MADE]
        if bytes in data:
            raise DefinitionError(f"{name} returns bytes: return an Image, an Audio or an EmbeddedResource")
        self._promises_content = any(mentions_content(protocol, each) for each in data)
        # A bare list may hold content, and its schema would say next to nothing.
        if data in ([], [Any], [list], [list[Any]], [type(None)]) or self._promises_content:
            return
        try:
            self._shape = shape_of(returns if data == members else functools.reduce(lambda a, b: a | b, data))
            schema = self._shape.output_schema
        except DefinitionError as error:
            raise DefinitionError(f"The return type of {name}: {error}") from None
        # The same in every revision, although the newest would take any JSON value.
        self._wraps = schema.get("type") != "object"
        if self._wraps:
            inner = {key: value for key, value in schema.items() if key != "$defs"}
            shared = {"$defs": schema["$defs"]} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"result": inner}, "required": ["result"], **shared}
        self._output = schema

    async def render(self, request: Request, value: Any) -> Wire:
        if self._shape is not None:
            data = self._shape.dump(value)
            structured = {"result": data} if self._wraps else data
        elif self._output is not None:
            data = structured = self._as_stated(value)
            if self._is_lone_result() and not (isinstance(data, dict) and data.keys() == {"result"}):
                structured = {"result": data}
            self._output_validator.check(structured)
        elif (blocks := blocks_of(self.core.protocol, value)) is not None or value is None:
            return {"content": blocks or []}
        elif self._promises_content and value == []:
            return {"content": []}
        else:
            data = structured = as_data(value)
            if not (self._structured and isinstance(data, dict)):
                return {"content": [text_block(as_text(data))]}
        return {"content": [text_block(as_text(data))], "structuredContent": structured}

    def _as_stated(self, value: Any) -> Any:
        """A field that was never set is absent, where pydantic would write its default of None."""
        if isinstance(value, BaseModel):
            return as_data(value.model_dump(by_alias=True, exclude_unset=True))
        return [self._as_stated(each) for each in value] if isinstance(value, list) else as_data(value)

    def _is_lone_result(self) -> bool:
        return [*self._output.get("properties", ())] == ["result"] == self._output.get("required")

    @functools.cached_property
    def _output_validator(self) -> Validator:
        return Validator(self._output)

    def accept(self, result: Wire) -> Wire:
        if self._output is not None and "content" in result and not result.get("isError"):
            if "structuredContent" not in result:
                raise InvalidValueError("the tool has an output schema, and gave no structured content")
            self._output_validator.check(result["structuredContent"])
        return result


def _check_stated(input_schema: Any, output_schema: Any) -> None:
    if input_schema is not None and input_schema.get("type") != "object":
        raise SchemaError('The input schema must have "type": "object"')
    for schema in filter(None, (input_schema, output_schema)):
        Validator(schema)


def _refuse_misspelt_hints(core: Core, annotations: Any) -> None:
    """Unknown keys survive on the wire, so `read_only_hint` in a dict would silently mean nothing."""
    fields = core.protocol.types.ToolAnnotations.model_fields
    for key in annotations if isinstance(annotations, Mapping) else ():
        if key in fields and fields[key].alias not in (None, key):
            raise DefinitionError(f"In a dict of annotations, {key} is spelt {fields[key].alias}")
