"""A connection that speaks one revision. `Session` is the stateless form, where each request says it all."""

import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import anyio
from pydantic import ValidationError

from mcploom import headers as names
from mcploom import jsonrpc, tracing
from mcploom.client.call import Call
from mcploom.client.connection import Connection, Exchange
from mcploom.client.listening import Events
from mcploom.client.settings import Settings
from mcploom.client.wire import parse_result
from mcploom.errors import HTTPStatusError, MCPError, MethodNotFoundError, TransportError
from mcploom.jsonrpc import RequestId, Wire
from mcploom.protocol import (
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    LOG_LEVEL_KEY,
    SUBSCRIPTION_KEY,
    VERSION_KEY,
)
from mcploom.tracing import Span
from mcploom_protocol.extensions.tasks import EXTENSION as TASKS
from mcploom_protocol.table import Method, Revision

logger = logging.getLogger("mcploom.client")

DISCOVER = "server/discover"
CANCELLED = "notifications/cancelled"
_OPENERS = (DISCOVER, "initialize")
_INSTEAD = {"resources": ". Use listen()", "tasks": ". Use task(id)"}

OnChange = Callable[[str | None, Wire], None]
"""Takes each notification of a change, or `None` when some may have been missed."""


class Session:
    def __init__(
        self, connection: Connection, revision: Revision, settings: Settings, on_change: OnChange
    ) -> None:
        self.connection = connection
        self.revision = revision
        self.settings = settings
        self.discovery: Wire = {}
        """What the server says about itself, in the form of a `server/discover` result."""
        self._on_change = on_change
        self._by_token: dict[Any, Exchange] = {}

    @property
    def capabilities(self) -> Wire:
        return self.discovery["capabilities"]  # type: ignore[no-any-return]

    @property
    def mirrors_headers(self) -> bool:
        return self.connection.transport.per_request and not self.revision.handshake

    def attach(self) -> None:
        """Makes this the session that the connection reports to."""
        self.connection.peer = self
        self.connection.transport.stateful = self.revision.handshake

    async def discover(self, call: Call) -> None:
        self.attach()
        method = self.revision.methods[DISCOVER]
        self.discovery = await self.request(call, method, {})
        parse_result(method, self.discovery)

    async def emulate(self, call: Call, method: Method, params: Wire) -> Wire:
        """Does what a method that this revision lacks was for, where it has another way."""
        if method.name == "ping":
            await self.request(call, self.revision.methods[DISCOVER], {})
        elif method.name == "logging/setLevel":
            self.settings.log_level = params["level"]
        elif method.is_request:
            hint = _INSTEAD.get(method.name.partition("/")[0], "")
            raise MethodNotFoundError(f"Revision {self.revision.name} has no {method.name}{hint}")
        return {}

    async def request(
        self,
        call: Call,
        method: Method,
        params: Wire,
        headers: Mapping[str, str] = {},
        on_notification: Callable[[str, Wire], None] | None = None,
    ) -> Wire:
        """Sends a request and waits for its result. Every request of a client passes through here."""
        connection = self.connection
        exchange = connection.begin(call)
        exchange.on_notification = on_notification
        meta = {**self._own_meta(), **params.get("_meta", {})}
        # Progress restarts the deadline, so it is asked for even when no callback wants it.
        if call.on_progress or not (method.items or on_notification or method.name in _OPENERS):
            meta.setdefault("progressToken", exchange.id)
        token, sent = meta.get("progressToken"), False
        self._by_token[token] = exchange
        try:
            with self._span(method, params, exchange.id) as span:
                data, own_headers = self._encode(exchange.id, method, params, meta, span)
                if not exchange.done:
                    sent = True
                    await connection.transport.send(data, {**headers, **own_headers}, exchange)
                result = await exchange.result()
                if span:
                    span.record(result)
                return result
        except BaseException as error:
            turned_away = isinstance(error, HTTPStatusError)
            if sent and not exchange.done and not turned_away and method.name not in _OPENERS:
                self._cancel(exchange)
            raise
        finally:
            self._by_token.pop(token, None)
            connection.end(exchange)

    def _own_meta(self) -> Wire:
        settings = self.settings
        # Tasks are waited for unnoticed, so they are always welcome.
        extensions = {TASKS: {}, **settings.capabilities.get("extensions", {})}
        meta = {
            VERSION_KEY: self.revision.name,
            CLIENT_INFO_KEY: settings.info,
            CAPABILITIES_KEY: {**settings.capabilities, "extensions": extensions},
        }
        if settings.log_level is not None:
            meta[LOG_LEVEL_KEY] = settings.log_level
        return meta

    def _span(self, method: Method, params: Wire, id: int | None) -> AbstractContextManager[Span | None]:
        if not tracing.is_on():
            return nullcontext()
        return tracing.span(
            "client", method.name, params, id, self.revision.name, self.connection.transport.network
        )

    def _encode(
        self, id: int | None, method: Method, params: Wire, meta: Wire, span: Span | None
    ) -> tuple[bytes, dict[str, str]]:
        """A message as this revision has it, and the headers that mirror it."""
        meta = {**span.context(), **meta} if span else meta
        params = self.revision.project_params(method.name, {**params, "_meta": meta} if meta else params)
        headers = {}
        if self.mirrors_headers:
            headers = {names.VERSION: self.revision.name, names.METHOD: method.name}
            if method.name_param is not None and method.name_param in params:
                headers[names.NAME] = names.encode_value(params[method.name_param])
        return jsonrpc.encode(jsonrpc.request(id, method.name, params), self.settings.limits), headers

    async def notify(self, method: Method, params: Wire) -> None:
        with self._span(method, params, None) as span:
            await self.connection.send(*self._encode(None, method, params, params.get("_meta", {}), span))

    def _cancel(self, exchange: Exchange) -> None:
        # Where a request has a stream of its own and no session, closing that stream has cancelled it.
        if not self.mirrors_headers:
            self.send_soon(jsonrpc.request(None, CANCELLED, {"requestId": exchange.id}))

    def send_soon(self, message: Wire) -> None:
        """Sends a message whose fate nobody waits for."""
        if len(self.connection.tasks) < self.settings.limits.max_backlog:
            self.connection.tasks.spawn(self._send_quietly, message)

    async def _send_quietly(self, message: Wire) -> None:
        with anyio.move_on_after(self.settings.timeout), suppress(MCPError):
            await self.connection.send(jsonrpc.encode(message, self.settings.limits))

    def request_soon(self, method: Method, params: Wire) -> None:
        """Makes a request whose result nobody waits for."""
        self.connection.tasks.spawn(self._request_quietly, method, params)

    async def _request_quietly(self, method: Method, params: Wire) -> None:
        with suppress(MCPError), Call(method.name, self.settings.timeout) as call:
            await self.request(call, method, params)

    async def subscribe(self, call: Call, events: Events, on_live: Callable[[Wire], None]) -> None:
        """Feeds `events` until the subscription ends. `on_live` gets the filter that the server accepted."""

        def route(name: str, params: Wire) -> None:
            if name == "notifications/subscriptions/acknowledged":
                on_live(params.get("notifications", {}))
            else:
                events.put(name, params)

        method = self.revision.methods["subscriptions/listen"]
        await self.request(call, method, {"notifications": events.filter}, on_notification=route)

    def on_request(self, id: RequestId, method: str, params: Wire, origin: Exchange | None) -> None:
        logger.warning("Ignored %.100r: in %s a server sends no requests", method, self.revision.name)

    def on_notification(self, method: str, params: Wire) -> None:
        known = self.settings.protocol.methods.get(method)
        try:
            parsed = known.parse_params(params) if known else None
        except ValidationError as error:
            return logger.warning("Skipped a malformed %s: %r", method, jsonrpc.describe(error))
        if method == "notifications/progress":
            if exchange := self._by_token.get(params["progressToken"]):
                exchange.report_progress(parsed)
        elif method == "notifications/message":
            self.settings.callbacks.log(parsed)
        elif method == CANCELLED:
            self._on_cancelled(params.get("requestId"))
        else:
            self._on_change(method, params)
            self._route_event(method, params)
        return None

    def _on_cancelled(self, id: RequestId | None) -> None:
        exchange = self.connection.pending.get(id)
        if exchange is not None and exchange.on_notification is not None:
            exchange.finish(TransportError("The server ended the subscription"))

    def _route_event(self, method: str, params: Wire) -> None:
        meta = params.get("_meta")
        id = meta.get(SUBSCRIPTION_KEY) if isinstance(meta, dict) else None
        exchange = self.connection.pending.get(id) if jsonrpc.is_id(id) else None
        if exchange is not None and exchange.on_notification is not None:
            exchange.on_notification(method, params)

    def on_gap(self) -> None:
        self._on_change(None, {})
