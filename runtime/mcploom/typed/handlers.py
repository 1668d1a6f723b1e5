"""The base class of contract-first servers: it serves a contract, and calls typed methods for it."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar, get_type_hints

from pydantic import ValidationError

from mcploom.errors import InternalError, MCPError, ToolError
from mcploom.jsonrpc import Wire, describe
from mcploom.typed.values import from_wire, to_wire
from mcploom_protocol import types

if TYPE_CHECKING:
    from mcploom.server import Server

Function = TypeVar("Function", bound=Callable[..., Any])

ToolReply: TypeAlias = str | types.ContentBlock | Sequence[types.ContentBlock] | types.CallToolResult | None
"""What the handler of a tool with no output schema may return."""
PromptReply: TypeAlias = str | Sequence[types.PromptMessage] | types.GetPromptResult
ResourceReply: TypeAlias = str | bytes | types.ReadResourceResult

_IDENTITY = {"tools": "name", "prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}


@dataclass
class _Route:
    kind: str
    key: str
    method: Callable[..., Any]
    wire_names: Mapping[str, str | None]
    wrapped: bool

    @cached_property
    def parameters(self) -> dict[str | None, tuple[str, Any]]:
        """The keyword and the type for each wire name. None stands for all the other names."""
        hints = get_type_hints(self.method)
        del hints["ctx"], hints["return"]
        return {self.wire_names.get(name, name): (name, hint) for name, hint in hints.items()}

    def keywords(self, arguments: Wire) -> dict[str, Any]:
        parameters = self.parameters
        given: dict[str | None, Any] = {key: value for key, value in arguments.items() if key in parameters}
        if None in parameters and len(given) < len(arguments):
            given[None] = {key: value for key, value in arguments.items() if key not in parameters}
        keywords = {}
        for key, value in given.items():
            name, hint = parameters[key]
            try:
                keywords[name] = from_wire(hint, value)
            except ValidationError as error:
                raise ToolError(f"Invalid argument {key or 'among the others'}: {describe(error)}") from None
        return keywords

    def not_written(self) -> MCPError:
        if self.kind == "tools":
            return ToolError(f"The tool {self.key!r} is not implemented yet")
        return InternalError(
            f"The {'prompt' if self.kind == 'prompts' else 'resource'} {self.key!r} is not implemented yet"
        )


def serves(
    kind: str, key: str, wire_names: Mapping[str, str | None] | None = None, *, wrapped: bool = False
) -> Callable[[Function], Function]:
    """Ties a generated method to the entry `key` in the contract's list `kind`.

    `wire_names` has the keywords that are spelt otherwise on the wire. A `wrapped` value goes under `result`.
    """

    def mark(method: Function) -> Function:
        vars(method)["route"] = _Route(kind, key, method, wire_names or {}, wrapped)
        return method

    return mark


class ContractHandlers:
    _contract: ClassVar[Path]

    def add_to(self, server: "Server[Any]") -> None:
        """Has `server` advertise the contract as it is, and answer with these handlers."""
        contract = json.loads(self._contract.read_bytes())
        members = (member for cls in type(self).__mro__ for member in vars(cls).values())
        routes = {
            (route.kind, route.key): route
            for member in members
            if isinstance(route := getattr(member, "route", None), _Route)
        }
        for kind, identity in _IDENTITY.items():
            for definition in (each for each in contract[kind] if (kind, each[identity]) in routes):
                handler = self._handler(routes[kind, definition[identity]], "outputSchema" in definition)
                if kind == "tools":
                    server.add_tool(handler, definition=definition)
                elif kind == "prompts":
                    server.add_prompt(handler, definition=definition)
                else:
                    server.add_resource(definition[identity], handler, definition=definition)

    def _handler(self, route: _Route, is_structured: bool) -> Callable[..., Awaitable[Any]]:
        from mcploom.server import Context

        method = getattr(self, route.method.__name__)

        async def handle(ctx: Context[Any], /, **arguments: Any) -> Any:
            try:
                value = method(ctx, **route.keywords(arguments))
                if inspect.isawaitable(value):
                    value = await value
            except NotImplementedError:
                raise route.not_written() from None
            if not is_structured or isinstance(value, types.CallToolResult):
                return value
            return {"result": to_wire(value)} if route.wrapped else to_wire(value)

        return handle
