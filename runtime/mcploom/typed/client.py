"""The base classes of generated clients."""

from collections.abc import Collection, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from pydantic import ValidationError
from pydantic_core import from_json

from mcploom.errors import InvalidResponseError, ToolError
from mcploom.jsonrpc import Wire, describe
from mcploom.protocol import load_protocol
from mcploom.typed.values import UNSET, from_wire, to_wire
from mcploom.uritemplate import URITemplate
from mcploom_protocol.client import CallOptions
from mcploom_protocol.types import CallToolResult, GetPromptResult, ReadResourceResult, TextContent

if TYPE_CHECKING:
    from mcploom.client import Client, SyncClient

T = TypeVar("T")


class ToolResult(CallToolResult):
    """What a tool with no output schema returns."""

    @property
    def text(self) -> str:
        """The text blocks, one after another on lines of their own."""
        return _text(self)


class _Options:
    _options: CallOptions = {}  # noqa: RUF012 (it is replaced, never changed)

    def with_options(self, **options: Unpack[CallOptions]) -> Self:
        """The same client, with a timeout, a progress callback or other options for the calls made on it."""
        changed = copy(self)
        changed._options = self._options | options
        return changed


class TypedClient(_Options):
    """Give it an open `Client`, or one to open and close with `async with`."""

    def __init__(self, client: "Client") -> None:
        self.client = client

    async def __aenter__(self) -> Self:
        await self.client.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.aclose()

    async def _call_tool(
        self,
        name: str,
        arguments: Wire,
        returns: type[T] | object,
        *,
        wrapped: bool = False,
        nullable: Collection[str] = (),
        extra: Mapping[str, Any] | None = None,
    ) -> T:
        result = await self.client.call_tool(name, _given(arguments, nullable, extra), **self._options)
        value: T = _value(name, result, returns, wrapped, self.client.revision)
        return value

    async def _get_prompt(self, name: str, arguments: Wire) -> GetPromptResult:
        return await self.client.get_prompt(name, _given(arguments), **self._options)

    async def _read_resource(self, template: str, values: Wire) -> ReadResourceResult:
        return await self.client.read_resource(URITemplate(template).expand(values), **self._options)


class SyncTypedClient(_Options):
    """Give it an open `SyncClient`, or one to open and close with `with`."""

    def __init__(self, client: "SyncClient") -> None:
        self.client = client

    def __enter__(self) -> Self:
        self.client.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def _call_tool(
        self,
        name: str,
        arguments: Wire,
        returns: type[T] | object,
        *,
        wrapped: bool = False,
        nullable: Collection[str] = (),
        extra: Mapping[str, Any] | None = None,
    ) -> T:
        result = self.client.call_tool(name, _given(arguments, nullable, extra), **self._options)
        value: T = _value(name, result, returns, wrapped, self.client.revision)
        return value

    def _get_prompt(self, name: str, arguments: Wire) -> GetPromptResult:
        return self.client.get_prompt(name, _given(arguments), **self._options)

    def _read_resource(self, template: str, values: Wire) -> ReadResourceResult:
        return self.client.read_resource(URITemplate(template).expand(values), **self._options)


def _given(arguments: Wire, nullable: Collection[str] = (), extra: Mapping[str, Any] | None = None) -> Wire:
    given = {
        key: to_wire(value)
        for key, value in arguments.items()
        if value is not UNSET and (value is not None or key in nullable)
    }
    if not extra:
        return given
    if twice := given.keys() & extra.keys():
        raise TypeError(f"The argument {min(twice)!r} was given twice: by keyword, and among the extra ones")
    return given | {key: to_wire(value) for key, value in extra.items()}


def _value(tool: str, result: CallToolResult, returns: Any, wrapped: bool, revision: str) -> Any:
    if result.is_error:
        raise ToolError(_text(result) or f"The tool {tool!r} failed, and gave no reason")
    if returns is ToolResult:
        return ToolResult.model_construct(result.model_fields_set, **dict(result))
    value = result.structured_content
    if "structured_content" not in result.model_fields_set:
        if _has_structured_results(revision) or [block.type for block in result.content] != ["text"]:
            raise InvalidResponseError(f"The tool {tool!r} gave no structured result on revision {revision}")
        readings = _readings_of(_text(result))
    elif isinstance(value, dict) and "result" in value:
        # Older revisions put a result that is no object under `result`, whichever one the contract came from.
        readings = [value["result"]] if wrapped else [value, value["result"]] if len(value) == 1 else [value]
    else:
        readings = [value]
    faults = []
    for reading in readings:
        try:
            return from_wire(returns, reading)
        except ValidationError as error:
            faults.append(describe(error))
    raise InvalidResponseError(
        f"The result of the tool {tool!r} does not fit this generated client ({faults[0]}). "
        "If the server has changed, run `mcploom client` again"
    )


def _has_structured_results(name: str) -> bool:
    revision = load_protocol(None).revision(name)
    sample: Wire = {"content": [], "structuredContent": {}}
    return revision is None or "structuredContent" in revision.project_result("tools/call", sample)


def _readings_of(text: str) -> list[Any]:
    """Before structured results, a string went as itself and any other value as JSON."""
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return [text]
    return [text] if isinstance(value, str) else [value, text]


def _text(result: CallToolResult) -> str:
    return "\n".join(block.text for block in result.content if isinstance(block, TextContent))
