"""JSON-RPC over one transport: it numbers requests, and routes each message to whoever waits for it."""

import itertools
import logging
import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeGuard

import anyio

from mcploom import jsonrpc
from mcploom.client.call import Call
from mcploom.client.settings import Settings
from mcploom.client.transports.base import Transport
from mcploom.concurrency import Background, Signal
from mcploom.errors import (
    InvalidResponseError,
    LimitError,
    MCPError,
    ParseError,
    ProtocolError,
    TransportError,
)
from mcploom.jsonrpc import RequestId, Wire

if TYPE_CHECKING:
    from mcploom.client.session import Session

logger = logging.getLogger("mcploom.client")

# Whoever sends one of these, even with no id, speaks MCP: the range is the specification's own.
SPECIFIED_CODES = range(-32099, -32019)

_ID_AT_END = re.compile(rb'"id"\s*:\s*(\d{1,18})\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?}\s*$')
_LOUD_SKIPS = 20
_CLOSE_LIMIT = 10.0


class Exchange:
    """One request, from its sending to its answer. Progress callbacks run in the task that waits for it."""

    def __init__(self, connection: "Connection", id: int, call: Call) -> None:
        self.id = id
        self.call = call
        self.done = False
        self.on_notification: Callable[[str, Wire], None] | None = None
        """Takes the notifications that name this request as their subscription."""
        self._connection = connection
        self._outcome: Wire | MCPError = {}
        self._progress: deque[Any] | None = None
        self._changed = Signal()

    def finish(self, outcome: Wire | MCPError) -> None:
        if not self.done:
            self.done = True
            self._outcome = outcome
            self._changed.notify()

    def report_progress(self, params: Any) -> None:
        self.call.restart()
        if self.call.on_progress is not None:
            # A callback that cannot keep up loses the oldest reports.
            self._progress = self._progress or deque(maxlen=self._connection.limits.max_backlog)
            self._progress.append(params)
            self._changed.notify()

    async def _deliver_progress(self) -> None:
        while self._progress:
            await self.call.tell_progress(self._progress.popleft())

    async def result(self) -> Wire:
        while self._progress or not self.done:
            await (self._deliver_progress() if self._progress else self._changed.wait())
        if isinstance(self._outcome, MCPError):
            raise self._outcome
        return self._outcome

    async def feed(self, data: bytes) -> None:
        """Takes a message from the request's own stream."""
        self._connection.receive(data, self)
        if self._progress:
            await self._deliver_progress()

    def refuse(self, error: MCPError, body: bytes) -> None:
        """Ends the request with the JSON-RPC error in `body`, or else with `error`."""
        self.finish(self._connection.error_in(body, self.id) or error)


class Connection:
    def __init__(self, transport: Transport, settings: Settings) -> None:
        self.transport = transport
        self.limits = settings.limits
        self.peer: Session | None = None
        """Takes what the server sends of its own accord."""
        self.pending: dict[Any, Exchange] = {}
        self.usable = True
        """Whether new requests should be sent here."""
        self.ended = anyio.Event()
        """Set once the connection is no longer usable."""
        self.finished = anyio.Event()
        """Set once its transport is closed."""
        self.late_answers = 0
        self.tasks = Background()
        """Sends that nobody waits for. Closing gives them a moment."""
        self._protocol = settings.protocol
        self._ids = itertools.count(1)
        self._skipped = 0
        self._just_notified = False
        self._loss: MCPError | None = None
        self._closer: Background | None = None

    def begin(self, call: Call) -> Exchange:
        """Registers a request. The caller must `end` it."""
        exchange = Exchange(self, next(self._ids), call)
        self.pending[exchange.id] = exchange
        if self._loss is not None:
            call.undelivered = True
            exchange.finish(self._loss)
        return exchange

    def end(self, exchange: Exchange) -> None:
        del self.pending[exchange.id]
        if not self.usable and not self.pending:
            self._start_closing()

    async def send(self, data: bytes, headers: Mapping[str, str] = {}) -> None:
        """Sends a notification or a response."""
        if self._loss is not None:
            raise self._loss
        self._just_notified = True
        await self.transport.send(data, headers, None)

    def receive(self, data: bytes, origin: Exchange | None = None) -> None:
        if len(data) > self.limits.max_message_size:
            return self.overflow(data[:256])
        try:
            decoded = jsonrpc.decode(data, self.limits)
        except ProtocolError as error:
            return self._unreadable(data, error)
        messages: list[Any] = decoded if type(decoded) is list and decoded else [decoded]
        for message in messages:
            try:
                kind = jsonrpc.classify(message)
            except ProtocolError as error:
                self._unreadable(data, error)
                continue
            if kind == "response":
                self._settle(message, origin)
            elif self.peer is not None:
                params = message["params"] if type(message.get("params")) is dict else {}
                if kind == "request":
                    self.peer.on_request(message["id"], message["method"], params, origin)
                else:
                    self.peer.on_notification(message["method"], params)
        return None

    def _settle(self, message: Wire, origin: Exchange | None) -> None:
        id = jsonrpc.id_of(message)
        result, error = message.get("result"), message.get("error")
        exchange = self.pending.get(id) or self._sloppy_addressee(id, error, origin)
        self._just_notified = False
        if exchange is None:
            self.late_answers += 1
            logger.log(logging.DEBUG if id else logging.WARNING, "Nobody waits for %.200r", message)
        elif error is None and type(result) is dict:
            exchange.finish(result)
        elif is_error(error) and result is None:
            exchange.finish(self._protocol.error(error))
        else:
            exchange.finish(_malformed(exchange, "it needs a result object, or a code and message as error"))

    def calls(self) -> list[Exchange]:
        """The open requests, without the subscriptions."""
        return [each for each in self.pending.values() if not each.done and each.on_notification is None]

    def _sloppy_addressee(self, id: RequestId | None, error: Any, origin: Exchange | None) -> Exchange | None:
        """The request for an id that came back as text, or for an error that has none."""
        if id is not None:
            is_number = isinstance(id, str) and id.isdecimal() and len(id) < 19
            return self.pending.get(int(id)) if is_number else None
        if error is None:
            return None
        # Either the server could not read a request, or it is one of those that refuse notifications.
        is_unreadable = is_error(error) and error["code"] == ParseError.CODE
        calls = self.calls() if is_unreadable or not self._just_notified else []
        return origin or (calls[0] if len(calls) == 1 else None)

    def _unreadable(self, data: bytes, error: ProtocolError) -> None:
        if exchange := self._addressee(data):
            return exchange.finish(_malformed(exchange, error.message))
        self._skipped += 1
        level = logging.WARNING if self._skipped <= _LOUD_SKIPS else logging.DEBUG
        return logger.log(level, "Skipped output of the server that is not JSON-RPC: %r", data[:200])

    def _addressee(self, data: bytes) -> Exchange | None:
        """The request that a broken message answers, where its first or last bytes tell."""
        if not data.lstrip().startswith(b"{") or b'"method"' in data[:64]:
            return None
        if not any(mark in data for mark in (b'"jsonrpc"', b'"result"', b'"error"')):
            return None
        at_end = _ID_AT_END.search(data[-64:])
        return self.pending.get(jsonrpc.salvage_id(data) or (at_end and int(at_end[1])))

    def error_in(self, body: bytes, id: int) -> ProtocolError | None:
        """The JSON-RPC error that a failed HTTP response holds for this request."""
        try:
            message = jsonrpc.decode(body, self.limits)
        except ProtocolError:
            return None
        error = message.get("error") if type(message) is dict else None
        if is_error(error) and (jsonrpc.id_of(message) == id or error["code"] in SPECIFIED_CODES):
            return self._protocol.error(error)
        return None

    def overflow(self, head: bytes) -> None:
        """A message that starts with `head` passed the size limit, and was skipped."""
        if b'"method"' in head[:64]:
            return logger.warning("Skipped a message of the server: %s", jsonrpc.too_large(self.limits))
        id = jsonrpc.salvage_id(head)
        for exchange in self.calls():
            if id is None or id == exchange.id:
                exchange.finish(LimitError(jsonrpc.too_large(self.limits)))
        return None

    def gap(self) -> None:
        """Notifications may have been missed."""
        if self.peer is not None:
            self.peer.on_gap()

    def retire(self) -> None:
        """Takes no new requests, and closes when the open ones have ended."""
        self.usable = False
        self.ended.set()
        if not self.pending:
            self._start_closing()

    def lose(self, error: MCPError) -> None:
        """Nothing more will arrive."""
        self._loss = self._loss or error
        # A request with a stream of its own finds out by itself.
        if not self.transport.per_request:
            for exchange in self.pending.values():
                exchange.finish(self._loss)
        self.retire()

    def _start_closing(self) -> Background:
        if self._closer is None:
            self._closer = Background()
            self._closer.spawn(self._close)
        return self._closer

    async def _close(self) -> None:
        try:
            await self.tasks.join(0.5)
        finally:
            await self.tasks.aclose()
            self.lose(TransportError("The connection is closed"))
            try:
                await self.transport.aclose()
            finally:
                self.finished.set()

    async def aclose(self) -> None:
        """The closing runs in a task of its own, so it finishes whatever happens to the caller."""
        self.retire()
        with anyio.CancelScope(shield=True):
            await self._start_closing().join(_CLOSE_LIMIT)


def is_error(error: Any) -> TypeGuard[Wire]:
    return type(error) is dict and type(error.get("code")) is int and type(error.get("message")) is str


def _malformed(exchange: Exchange, why: str) -> InvalidResponseError:
    return InvalidResponseError(f"The answer to {exchange.call.name} is malformed: {why}")
