"""The adapter for the revisions that open with `initialize`.

It keeps in the connection what newer requests carry themselves, answers the server's own requests from
the same callbacks, and builds subscriptions from plain notifications and `resources/subscribe`.
"""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress

import anyio

from mcploom import jsonrpc
from mcploom.client.call import Call
from mcploom.client.connection import Connection, Exchange
from mcploom.client.listening import RESOURCES, Events
from mcploom.client.session import DISCOVER, OnChange, Session
from mcploom.client.settings import Settings
from mcploom.client.wire import parse_result
from mcploom.concurrency import Background
from mcploom.errors import (
    CallTimeoutError,
    HTTPStatusError,
    InternalError,
    MCPError,
    OverloadedError,
    UnsupportedProtocolVersionError,
)
from mcploom.jsonrpc import RequestId, Wire
from mcploom.protocol import LIST_CHANGES, SERVER_INFO_KEY
from mcploom_protocol.table import Method, Revision

logger = logging.getLogger("mcploom.client")

_STREAM_PATIENCE = 1.0


class HandshakeSession(Session):
    def __init__(
        self, connection: Connection, revision: Revision, settings: Settings, on_change: OnChange
    ) -> None:
        super().__init__(connection, revision, settings, on_change)
        self._answering: dict[RequestId | None, anyio.CancelScope] = {}
        self._tasks = Background()
        self._listeners: set[Events] = set()
        self._watchers: Counter[str] = Counter()

    async def initialize(self, call: Call, *, pinned: bool) -> None:
        self.attach()
        settings, method = self.settings, self.revision.methods["initialize"]
        offer = {
            "protocolVersion": self.revision.name,
            "capabilities": settings.capabilities,
            "clientInfo": settings.info,
        }
        result = dict(await super().request(call, method, offer))
        parse_result(method, result)
        name = result.pop("protocolVersion")
        agreed = settings.protocol.revision(name)
        if agreed is None or not agreed.handshake or (pinned and agreed is not self.revision):
            raise UnsupportedProtocolVersionError(
                f"The server answers {self.revision.name} with the revision {name!r}",
                {"requested": self.revision.name, "supported": [name]},
            )
        self.revision, self.connection.transport.version = agreed, name
        meta = {**(result.get("_meta") or {}), SERVER_INFO_KEY: result.pop("serverInfo")}
        self.discovery = {**result, "supportedVersions": [name], "_meta": meta}

    async def begin(self, call: Call) -> None:
        """Completes the handshake."""
        settings = self.settings
        await self.notify(self.revision.methods["notifications/initialized"], {})
        # A question that is sent before its channel is open would be lost.
        await self.connection.transport.watch(_STREAM_PATIENCE if settings.callbacks.capabilities else 0)
        if settings.log_level is not None and "logging" in self.capabilities:
            with suppress(*settings.protocol.protocol_errors):
                await self._ask(call, "logging/setLevel", {"level": settings.log_level})
        if self.connection.transport.dies_unnoticed:
            self.connection.tasks.spawn(self._ping_while_usable)

    async def _ping_while_usable(self) -> None:
        connection, interval = self.connection, 2 * self.settings.limits.keep_alive
        while True:
            with anyio.move_on_after(interval):
                return await connection.ended.wait()
            earlier = set(connection.pending)
            try:
                with Call("ping", interval) as call:
                    await self._ask(call, "ping", {})
            except MCPError as error:
                # A server that is still busy with an earlier call may have no time for a ping.
                if isinstance(error, CallTimeoutError) and earlier.isdisjoint(connection.pending):
                    connection.retire()

    async def _ask(self, call: Call, name: str, params: Wire) -> Wire:
        return await self.request(call, self.revision.methods[name], params)

    async def emulate(self, call: Call, method: Method, params: Wire) -> Wire:
        if method.name == DISCOVER:
            return jsonrpc.decode(jsonrpc.dump(self.discovery), self.settings.limits)  # type: ignore[no-any-return]
        return await super().emulate(call, method, params)

    def _own_meta(self) -> Wire:
        return {}

    async def request(
        self,
        call: Call,
        method: Method,
        params: Wire,
        headers: Mapping[str, str] = {},
        on_notification: Callable[[str, Wire], None] | None = None,
    ) -> Wire:
        try:
            result = await super().request(call, method, params, headers, on_notification)
        except HTTPStatusError as error:
            if error.status in (400, 404) and self.connection.transport.session_id is not None:
                # The status may have come from a proxy, after the request had its effect.
                call.undelivered = await self._has_expired(call)
                if call.undelivered or error.status == 404:
                    self.connection.retire()
            raise
        if method.name == "logging/setLevel":
            self.settings.log_level = params.get("level")
        return result

    async def _has_expired(self, call: Call) -> bool:
        try:
            await super().request(call, self.revision.methods["ping"], {})
        except MCPError as error:
            return isinstance(error, HTTPStatusError) and error.status in (400, 404)
        return False

    def on_request(self, id: RequestId, method: str, params: Wire, origin: Exchange | None) -> None:
        if method == "ping":
            self.send_soon(jsonrpc.response(id, {}))
        elif len(self._tasks) > self.settings.limits.max_parked:
            self.send_soon(jsonrpc.error_response(id, OverloadedError("Too many questions are open")))
        else:
            if not self._tasks:
                self._tasks.spawn(self._stop_with_connection)
            # Only HTTP tells which call a question belongs to. Elsewhere it may be any that is open.
            calls = [each.call for each in ([origin] if origin else self.connection.calls())]
            self._answering[id] = self._tasks.spawn(self._answer, id, method, params, calls)

    async def _stop_with_connection(self) -> None:
        await self.connection.finished.wait()
        self._tasks.cancel()

    async def _answer(self, id: RequestId, method: str, params: Wire, calls: list[Call]) -> None:
        owner = calls[0] if len(calls) == 1 else None
        try:
            with ExitStack() as pauses:
                for call in calls:
                    pauses.enter_context(call.pause())
                if owner is not None:
                    owner.count_round(self.settings.limits)
                answer = await self.settings.callbacks.answer(self.revision, method, params)
            await self.connection.send(jsonrpc.encode(jsonrpc.response(id, answer), self.settings.limits))
        except self.settings.protocol.protocol_errors as error:
            self.send_soon(jsonrpc.error_response(id, error))
        except (Exception, SystemExit) as error:
            self.send_soon(jsonrpc.error_response(id, InternalError("The client could not answer")))
            # As in the stateless revisions, the exception comes out of the call that it stops.
            if owner is not None and any(each.call is owner for each in self.connection.calls()):
                owner.abort(error)
            else:
                logger.error("Could not answer the server's %s", method, exc_info=error)
        finally:
            self._answering.pop(id, None)

    def _on_cancelled(self, id: RequestId | None) -> None:
        if scope := self._answering.pop(id, None):
            scope.cancel()

    async def subscribe(self, call: Call, events: Events, on_live: Callable[[Wire], None]) -> None:
        accepted: Wire = {
            key: True
            for name, key in LIST_CHANGES.items()
            if events.filter.get(key) and self._offers(name.split("/")[1], "listChanged")
        }
        uris = events.filter.get(RESOURCES, []) if self._offers("resources", "subscribe") else []
        self._listeners.add(events)
        self._watchers.update(uris)
        try:
            await self.connection.transport.watch(_STREAM_PATIENCE)
            for uri in uris:
                await self._ask(call, "resources/subscribe", {"uri": uri})
                call.restart()
            on_live({**accepted, RESOURCES: uris} if uris else accepted)
            await self.connection.ended.wait()
        finally:
            self._listeners.discard(events)
            self._watchers -= Counter(uris)
            for uri in uris:
                if uri not in self._watchers and self.connection.usable:
                    self.request_soon(self.revision.methods["resources/unsubscribe"], {"uri": uri})

    def _offers(self, capability: str, feature: str) -> bool:
        return bool((self.capabilities.get(capability) or {}).get(feature))

    def _route_event(self, method: str, params: Wire) -> None:
        for events in self._listeners:
            if events.wants(method, params):
                events.put(method, params)

    def on_gap(self) -> None:
        super().on_gap()
        for events in self._listeners:
            events.assume_all_changed()
