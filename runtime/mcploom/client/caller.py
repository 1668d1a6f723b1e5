"""From one call to the requests that it takes: its deadline, rounds of input, and safe retries."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

import anyio

from mcploom.client.call import Call, check_options
from mcploom.client.link import Link
from mcploom.client.listening import Events
from mcploom.client.reading import Reader
from mcploom.client.settings import Settings
from mcploom.client.tools import CALL_TOOL, Tools
from mcploom.client.transports import Route
from mcploom.client.wire import RETRY_KEYS, parse_result, to_wire
from mcploom.errors import (
    HTTPStatusError,
    InvalidResponseError,
    MCPError,
    ProtocolError,
    ResourceNotFoundError,
    TransportError,
    UnsupportedProtocolVersionError,
)
from mcploom.jsonrpc import Wire
from mcploom_protocol.client import CallOptions
from mcploom_protocol.table import Method, Revision

_OLDER_NOT_FOUND = -32002

Work: TypeAlias = Callable[[Call, Method, Wire], Awaitable[Any]]


class Caller:
    """All that `Client` and `SyncClient` do, apart from how they are waited for."""

    def __init__(self, settings: Settings, route: Route, pinned: Revision | None) -> None:
        self.settings = settings
        self.link = Link(settings, pinned, route, self.on_change)
        tasks = settings.protocol.module("extensions.tasks")
        self.methods: dict[str, Method] = {**settings.protocol.methods, **tasks.METHODS}
        """Those of the protocol, and of the extensions in use."""
        self.listeners: set[Events] = set()
        self.route = route
        self.reader = Reader(self)
        self.tools = Tools(self)
        self._calls: set[Call] = set()
        self.closed = False

    async def call(self, method: Method, params: Wire, options: CallOptions, work: Work | None = None) -> Any:
        """Every call of a client passes through here, once."""
        params = to_wire(params)
        if options:
            check_options(options)
            if meta := options.get("meta"):
                params["_meta"] = {**params.get("_meta", {}), **to_wire(meta)}
        self.require_open()
        settings = self.settings
        use_cache = options.get("cache", settings.cache)
        if work is None and use_cache and (kept := self.reader.kept(method, params)) is not None:
            return kept
        call = Call(
            method.name,
            options.get("timeout", settings.timeout),
            options.get("max_duration", settings.max_duration),
            options.get("on_progress"),
        )
        call.use_cache, call.has_own_timeout = use_cache, "timeout" in options
        with call:
            self._calls.add(call)
            try:
                outcome = await (work or self._dispatch)(call, method, params)
                self.link.backoff.reset()
                return outcome
            finally:
                self._calls.discard(call)
                # This call may have changed something, which a read that started before it would not show.
                if not method.cacheable:
                    self.reader.cache.flights.clear()

    async def _dispatch(self, call: Call, method: Method, params: Wire) -> Any:
        session = await self.link.get(call)
        is_core = method is self.settings.protocol.methods.get(method.name)
        if is_core and method.name not in session.revision.methods:
            result = await session.emulate(call, method, params)
            return parse_result(method, result) if method.is_request else None
        if not method.is_request:
            return await session.notify(method, params)
        if method.name == CALL_TOOL:
            return await (await self.tools.start(call, method, params)).see_through(call)
        if method.items and "cursor" not in params:
            return await self.reader.read_list(call, method, params)
        if method.cacheable:
            return await self.reader.read(call, method, params)
        return parse_result(method, await self.complete(call, method, params))

    async def send(self, call: Call, method: Method, params: Wire, headers: Mapping[str, str] = {}) -> Wire:
        """One request. It is sent again, once, only if the server is known not to have acted on it."""
        for may_retry in (True, False):
            session = await self.link.get(call)
            call.undelivered = False
            try:
                return await session.request(call, method, params, headers)
            except MCPError as error:
                # Another server may have taken this one's place, so the next request negotiates anew.
                if isinstance(error, UnsupportedProtocolVersionError):
                    call.undelivered = True
                    session.connection.retire()
                elif isinstance(error, HTTPStatusError) and error.status == 400 and session.mirrors_headers:
                    session.connection.retire()
                if not (may_retry and call.undelivered):
                    raise _specific(error, method, params, session.revision) from error.__cause__
        raise AssertionError

    async def complete(
        self, call: Call, method: Method, params: Wire, headers: Mapping[str, str] = {}
    ) -> Wire:
        """The result of a request, after as many rounds of input as the server needs."""
        result = await self.send(call, method, params, headers)
        while (kind := result.get("resultType")) == "input_required" and method.needs_input:
            parse_result(method, result)
            rounds = call.count_round(self.settings.limits)
            retry = {key: value for key, value in params.items() if key not in RETRY_KEYS}
            if questions := result.get("inputRequests"):
                retry["inputResponses"] = await self.answer(call, questions)
            elif result.get("requestState") is None:
                raise InvalidResponseError(f"The answer to {method.name} asks for input, but names none")
            else:
                await anyio.sleep(min(0.05 * (rounds - 1), 1))
            if result.get("requestState") is not None:
                retry["requestState"] = result["requestState"]
            result = await self.send(call, method, retry, headers)
        if kind not in (None, "complete") and not (kind == "task" and method.name == CALL_TOOL):
            raise InvalidResponseError(f"The answer to {method.name} has the resultType {kind!r:.50}")
        return result

    async def answer(self, call: Call, questions: Wire) -> Wire:
        """The `inputResponses` for some `inputRequests`, which are put to the user one at a time."""
        revision = (await self.link.get(call)).revision
        answer = self.settings.callbacks.answer
        with call.pause():
            return {
                key: await answer(revision, question.get("method", "nothing"), question.get("params") or {})
                for key, question in questions.items()
            }

    def on_change(self, notification: str | None, params: Wire) -> None:
        self.reader.cache.invalidate(notification, params)
        if notification in (None, "notifications/tools/list_changed"):
            self.tools.known.clear()

    def require_open(self) -> None:
        if self.closed:
            raise TransportError("The client is closed")

    async def connect(self) -> None:
        self.closed = False
        try:
            await self.link.get(None)
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        self.closed = True
        for call in self._calls:
            call.abort(TransportError(f"The client was closed during {call.name}"))
        with anyio.CancelScope(shield=True):
            for events in list(self.listeners):
                await events.aclose()
            # The calls tell the server that they are cancelled, which needs the connection.
            with anyio.move_on_after(0.5):
                while self._calls:
                    await anyio.sleep(0.001)
            await self.link.aclose()
            await self.settings.callbacks.aclose()


def _specific(error: MCPError, method: Method, params: Wire, revision: Revision) -> MCPError:
    """Gives a missing resource the same class in every revision."""
    if method.name != "resources/read" or not isinstance(error, ProtocolError):
        return error
    if error.code not in (_OLDER_NOT_FOUND, revision.resource_not_found):
        return error
    missing = ResourceNotFoundError(params["uri"])
    missing.args = error.args
    vars(missing).update(vars(error), data=error.data or missing.data)
    return missing
