"""What tools, resources and prompts have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypedDict

from mcploom import types
from mcploom.errors import DefinitionError, InvalidParamsError, InvalidValueError, MCPError, SchemaError
from mcploom.jsonrpc import Wire
from mcploom.server.failures import unusable_result
from mcploom.server.features.content import as_data, as_text
from mcploom.server.functions.function import Function, suggestion
from mcploom.server.request import INPUT_REQUIRED, Request

if TYPE_CHECKING:
    from mcploom.server.core import Core

_MOST_COMPLETIONS = 100


class Options(TypedDict, total=False):
    title: str
    description: str
    """By default, the docstring."""
    icons: Sequence[types.Icon | Mapping[str, Any]]
    meta: Mapping[str, Any]
    scopes: Iterable[str]
    """What an HTTP caller's token must have."""
    timeout: float
    """Seconds, not counting those spent waiting for the user."""
    inline: bool
    """Runs a plain function on the event loop. Faster, for one that never blocks."""
    definition: Mapping[str, Any]
    """The entry exactly as it is to be listed."""
    replace: bool


def check_options(options: Mapping[str, Any], allowed: Any) -> None:
    known = allowed.__optional_keys__
    if unknown := options.keys() - known:
        raise DefinitionError(f"There is no option {min(unknown)!r}.{suggestion(min(unknown), known)}")


class Entry:
    definition: Wire
    scopes: tuple[str, ...] = ()
    may_ask = True

    async def serve(self, request: Request, arguments: Wire) -> Wire:
        raise NotImplementedError

    async def complete(self, request: Request) -> Wire:
        raise NotImplementedError


class FunctionEntry(Entry):
    result_kind = ""
    """The generated result that a function may return ready-made."""
    refusal: Callable[[str], MCPError] = InvalidParamsError

    def __init__(self, core: Core, function: Any, options: Options, schema: Wire | None = None) -> None:
        self.core = core
        self.function = Function(
            core, function, inline=options.get("inline", False), timeout=options.get("timeout"), schema=schema
        )
        scopes = options.get("scopes", ())
        self.scopes = tuple(scopes.split() if isinstance(scopes, str) else scopes)
        self.may_ask = self.function.signature.context is not None
        self.completers: dict[str, Function] = {}

    async def serve(self, request: Request, arguments: Wire) -> Wire:
        if self.scopes:
            request.require_scopes(self.scopes)
        function = self.function
        try:
            values = function.bind(arguments)
        except InvalidValueError as error:
            raise self.refusal(f"Invalid arguments for {self.definition['name']}: {error}") from None
        except SchemaError as error:
            raise self.refusal(f"Cannot check the arguments of {self.definition['name']}: {error}") from None
        if function.signature.questions and (questions := function.gather_answers(request, values)):
            return {"resultType": INPUT_REQUIRED, "inputRequests": questions}
        return await self.run(request, values)

    async def run(self, request: Request, values: Wire) -> Wire:
        value = await self.function.call(request, values)
        try:
            if self.core.protocol.kind_of(type(value)) in (self.result_kind, "InputRequiredResult"):
                return self.accept(self.core.checked(request, value))
            return await self.render(request, value)
        except (InvalidValueError, SchemaError) as error:
            raise unusable_result(error) from error.__cause__

    def accept(self, result: Wire) -> Wire:
        """Looks over a ready-made result."""
        return result

    async def render(self, request: Request, value: Any) -> Wire:
        raise NotImplementedError

    async def complete(self, request: Request) -> Wire:
        if self.scopes:
            request.require_scopes(self.scopes)
        name, typed = request.params["argument"]["name"], request.params["argument"]["value"]
        if (completer := self.completers.get(name)) is not None:
            first, *others = completer.signature.parameters
            known = (request.params.get("context") or {}).get("arguments") or {}
            try:
                arguments = completer.bind(
                    {key: known[key] for key in others if key in known} | {first: typed}
                )
            except InvalidValueError:
                # The arguments that it depends on are not filled in yet.
                return {"completion": {"values": []}}
            found = await completer.call(request, arguments) or ()
            if isinstance(found, Iterator):
                # It may never end.
                shown = [as_text(as_data(each)) for each in islice(found, _MOST_COMPLETIONS + 1)]
                return {
                    "completion": {
                        "values": shown[:_MOST_COMPLETIONS],
                        "hasMore": len(shown) > _MOST_COMPLETIONS,
                    }
                }
            values = [found] if isinstance(found, str) else list(found)
        else:
            choices = _choices(self.function.schema.get("properties", {}).get(name, {}))
            values = [each for each in choices if each.casefold().startswith(typed.casefold())]
        shown = [as_text(as_data(each)) for each in values[:_MOST_COMPLETIONS]]
        return {"completion": {"values": shown, "total": len(values), "hasMore": len(shown) < len(values)}}


def _choices(schema: Wire) -> list[str]:
    if schema.get("type") == "boolean":
        return ["true", "false"]
    own = [schema["const"]] if "const" in schema else schema.get("enum", [])
    nested = [choice for option in schema.get("anyOf", ()) for choice in _choices(option)]
    return [str(each) for each in own if each is not None] + nested
