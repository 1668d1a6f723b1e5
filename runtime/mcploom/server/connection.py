"""A peer whose messages belong together: on stdio, in memory, or in one session over HTTP."""

from typing import Any

import anyio

from mcploom import jsonrpc
from mcploom.concurrency import Background, logger
from mcploom.errors import InternalError, InvalidRequestError, MCPError, OverloadedError, ProtocolError
from mcploom.jsonrpc import RequestId, Wire
from mcploom.protocol import VERSION_KEY
from mcploom.server.handshake import Session
from mcploom.server.request import Channel, Request
from mcploom.server.service import Outcome, Service


class Connection:
    def __init__(self, service: Service, channel: Channel | None = None) -> None:
        """`channel` carries everything, except over HTTP, where each message brings its own."""
        self.session: Session | None = None
        self.tasks = Background()
        self._service = service
        self._channel = channel
        self._running: dict[RequestId, Request] = {}
        self._withdrawn: set[RequestId] = set()
        self._is_closing = False

    def receive(self, data: bytes) -> None:
        """Takes one message. Whatever it holds, this returns at once and does not raise."""
        assert self._channel is not None
        try:
            message = jsonrpc.decode(jsonrpc.within_size(data, self._service.limits), self._service.limits)
        except ProtocolError as error:
            self.refuse(jsonrpc.salvage_id(data) if "limit" in error.message else None, error, self._channel)
        except MCPError:
            self.refuse_oversized(data)
        else:
            self.accept(message, self._channel, data)

    def refuse_oversized(self, head: bytes) -> None:
        assert self._channel is not None
        error = InvalidRequestError(jsonrpc.too_large(self._service.limits))
        self.refuse(jsonrpc.salvage_id(head), error, self._channel)

    def refuse(self, id: RequestId | None, error: ProtocolError, channel: Channel) -> bool:
        self.tasks.spawn(channel.finish, *self._service.refusal(id, error))
        return True

    def accept(self, message: Any, channel: Channel, source: bytes = b"") -> bool:
        """Returns whether `channel.finish` will be called."""
        if type(message) is list and message and self.session and self.session.revision.batching:
            return self._accept_batch(message, channel)
        try:
            kind = jsonrpc.classify(message)
        except ProtocolError as error:
            return self.refuse(jsonrpc.id_of(message), error, channel)
        if kind == "response":
            if self.session is not None:
                self.session.receive_response(message)
            return False
        try:
            self._start(message, channel, source)
        except ProtocolError as error:
            if kind == "request":
                self.refuse(message["id"], error, channel)
        return kind == "request"

    def _accept_batch(self, messages: list[Any], channel: Channel) -> bool:
        if len(messages) > self._service.limits.max_in_flight:
            return self.refuse(None, OverloadedError("The batch is too long (Limits.max_in_flight)"), channel)
        batch = _Batch(channel, self._service)
        batch.expected = sum(self.accept(None if type(m) is list else m, batch) for m in messages)
        return batch.expected > 0

    def _start(self, message: Wire, channel: Channel, source: bytes) -> None:
        name, params, id = message["method"], message.get("params"), message.get("id")
        if name == "notifications/cancelled":
            self._cancel(params.get("requestId") if type(params) is dict else None)
        if id in self._running:
            raise InvalidRequestError("A request with this id is still in flight")
        if self._is_stateless(params):
            request = self._service.admit(message, channel)
        elif name == "ping" and self.session is None and id is not None:
            self.tasks.spawn(channel.finish, jsonrpc.spliced_response(id, b"{}"))
            return
        else:
            if name == "initialize" and id is not None:
                self._initialize(params)
            request = self._service.admit(message, channel, self.session)
        request.source = source
        if id is not None:
            self._running[id] = request
        request.scope = self.tasks.spawn(self._run, request, id, channel)

    def _is_stateless(self, params: Any) -> bool:
        meta = params.get("_meta") if type(params) is dict else None
        stated = meta.get(VERSION_KEY) if type(meta) is dict else None
        return stated is not None and (self.session is None or stated != self.session.revision.name)

    def _initialize(self, params: Any) -> None:
        """At once, because the next message may be read before this one's task has run."""
        if self.session is not None:
            raise InvalidRequestError("This connection is already initialized")
        self.session = Session(self._service, params)
        if self._channel is not None:
            self.tasks.spawn(self.session.send_changes, self._channel)

    async def _run(self, request: Request, id: RequestId | None, channel: Channel) -> None:
        """A parked call takes on the id and channel of each retry, so this keeps its own."""
        outcome = None
        try:
            if not request.cancelled:
                outcome = await self._service.answer(request)
        finally:
            request.silent = True
            was_cancelled = outcome is None or (request.scope is not None and request.scope.cancel_called)
            if id is not None:
                del self._running[id]
            if id is not None and was_cancelled:
                with anyio.move_on_after(1, shield=True):
                    await channel.finish(*self._last_word(id))
        if id is not None and outcome is not None and not was_cancelled:
            await channel.finish(*outcome)

    def _last_word(self, id: RequestId) -> Outcome:
        """For a cancelled call. Unless the client has given it up, it still waits for an answer."""
        if id in self._withdrawn:
            self._withdrawn.remove(id)
            return None, None
        if self._is_closing:
            return self._service.stopping(id)
        return self._service.refusal(id, InternalError("The call's task was cancelled on the server"))

    def _cancel(self, id: object) -> None:
        if jsonrpc.is_id(id) and id in self._running:
            logger.debug("The client cancelled request %r", id)
            self._withdrawn.add(id)
            self._running[id].cancel()

    async def aclose(self, grace: float = 0) -> None:
        """Calls in flight have `grace` seconds to finish."""
        with anyio.CancelScope(shield=True):
            # Lets the requests that were read last begin.
            await anyio.sleep(0)
            if self.session is not None:
                self.session.close()
            for request in self._running.values():
                if request.listener is not None:
                    request.listener.close()
            await self.tasks.join(grace)
            self._is_closing = True
            if not grace:
                self._withdrawn.update(self._running)
            await self.tasks.aclose()


class _Batch(Channel):
    """Gathers the responses to a batch into one array."""

    def __init__(self, outer: Channel, service: Service) -> None:
        self.principal, self.headers, self.address = outer.principal, outer.headers, outer.address
        self.expected = 0
        self._outer = outer
        self._service = service
        self._room = service.limits.max_message_size
        self._responses: list[bytes | None] = []

    async def send(self, data: bytes) -> None:
        await self._outer.send(data)

    async def finish(self, data: bytes | None, error: ProtocolError | None = None) -> None:
        if data is not None and len(data) > self._room:
            too_large = InternalError(f"The batch's response: {jsonrpc.too_large(self._service.limits)}")
            data, _ = self._service.refusal(jsonrpc.salvage_id(data), too_large)
        self._room -= len(data or b"")
        self._responses.append(data)
        if len(self._responses) == self.expected:
            joined = b",".join(filter(None, self._responses))
            await self._outer.finish(b"[%b]" % joined if joined else None)
