"""Calling a tool by its definition: the arguments that go in headers, and its output schema."""

import logging
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from pydantic_core import from_json

from mcploom import jsonrpc
from mcploom.client.call import Call
from mcploom.client.listening import may_pass
from mcploom.client.tasks import Task
from mcploom.client.wire import warn_dropped
from mcploom.errors import (
    HeaderMismatchError,
    HTTPStatusError,
    InvalidResponseError,
    InvalidValueError,
    LimitError,
    ProtocolError,
    SchemaError,
)
from mcploom.headers import ANNOTATION, Mirrors, find_mirrors, mirrored
from mcploom.jsonrpc import Wire
from mcploom.schemas import Validator
from mcploom_protocol.table import Method

if TYPE_CHECKING:
    from mcploom.client.caller import Caller

logger = logging.getLogger("mcploom.client")

CALL_TOOL, LIST_TOOLS = "tools/call", "tools/list"
_MAX_TOOLS = 100_000
_MAX_VALIDATORS = 256


class ToolFacts(NamedTuple):
    mirrors: Mirrors
    output_schema: bytes | None
    """As JSON, out of reach of whoever changes the listed tool."""


_UNLISTED = ToolFacts({}, None)


class Tools:
    def __init__(self, caller: "Caller") -> None:
        self._caller = caller
        self.known: dict[str, ToolFacts] = {}
        self._validator = lru_cache(_MAX_VALIDATORS)(lambda schema: Validator(from_json(schema)))

    async def start(self, call: Call, method: Method, params: Wire) -> Task:
        """Calls a tool, up to its result or to the task that will have it."""
        name = params["name"]
        facts = self.known.get(name) or await self._look_up(call, name)
        arguments = params.get("arguments")
        try:
            result = await self._caller.complete(call, method, params, mirrored(facts.mirrors, arguments))
        except HeaderMismatchError:
            known, facts = facts, await self._look_up(call, name, afresh=True)
            if facts.mirrors == known.mirrors or call.rounds:
                raise
            result = await self._caller.complete(call, method, params, mirrored(facts.mirrors, arguments))
        # A tool that works without being listed is not looked for again.
        self.known.setdefault(name, facts)
        return Task(self._caller, result, partial(self._check_output, name, facts))

    async def _check_output(self, name: str, facts: ToolFacts, call: Call, result: Wire) -> None:
        try:
            self._check(name, facts, result)
        except InvalidResponseError:
            # The tool may have changed since it was listed.
            self._check(name, await self._look_up(call, name, afresh=True, otherwise=facts), result)

    async def _look_up(
        self, call: Call, name: str, afresh: bool = False, otherwise: ToolFacts = _UNLISTED
    ) -> ToolFacts:
        if afresh:
            self._caller.reader.cache.forget(LIST_TOOLS)
        try:
            if "tools" in (await self._caller.link.get(call)).capabilities:
                await self._caller.reader.read_list(call, self._caller.methods[LIST_TOOLS], {})
        except (ProtocolError, InvalidResponseError, LimitError, HTTPStatusError) as error:
            if may_pass(error) or (isinstance(error, HTTPStatusError) and error.status != 403):
                raise
            logger.info("Calling %r without its definition, as the tools cannot be listed: %s", name, error)
        return self.known.get(name, otherwise)

    def learn(self, tools: list[Wire]) -> list[Wire]:
        """Takes note of listed tools, and returns those that may be called."""
        if len(self.known) > _MAX_TOOLS:
            self.known.clear()
        session, usable = self._caller.link.session, []
        with_headers = session is not None and session.mirrors_headers
        for tool in tools:
            arguments, output = tool["inputSchema"], tool.get("outputSchema")
            try:
                annotated = with_headers and ANNOTATION.encode() in jsonrpc.dump(arguments)
                self.known[tool["name"]] = ToolFacts(
                    find_mirrors(arguments) if annotated else {},
                    None if output is None else jsonrpc.dump(output),
                )
            except (SchemaError, InvalidValueError) as error:
                warn_dropped(LIST_TOOLS, tool, error)
            else:
                usable.append(tool)
        return usable

    def _check(self, name: str, facts: ToolFacts, result: Wire) -> None:
        """Raises `InvalidResponseError` unless the result keeps the promise of the tool's output schema."""
        if facts.output_schema is None or result.get("isError"):
            return
        if "structuredContent" not in result:
            raise InvalidResponseError(
                f"The tool {name!r} has an output schema, but sent no structuredContent"
            )
        try:
            self._validator(facts.output_schema).check(result["structuredContent"])
        except InvalidValueError as error:
            raise InvalidResponseError(f"The result of {name!r} breaks its output schema: {error}") from None
        except SchemaError as error:
            raise InvalidResponseError(
                f"The tool {name!r} ran, but its result cannot be checked. {error}"
            ) from None
