"""One HTTP exchange. It answers with JSON, or with an event stream once there is more to say."""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextlib import nullcontext
from typing import Any, TypeAlias

import anyio

from mcploom import jsonrpc
from mcploom.concurrency import Background
from mcploom.errors import InsufficientScopeError, InvalidRequestError, OverloadedError, ProtocolError
from mcploom.limits import Limits
from mcploom.server.request import Channel

Scope: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send: TypeAlias = Callable[[MutableMapping[str, Any]], Awaitable[None]]
ASGIApp: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers: TypeAlias = list[tuple[bytes, bytes]]

JSON = b"application/json"
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
_MOMENT = 0.05
# A stream that can be resumed opens early, since a client can only resume from an event that it has.
_RESUMABLE_AFTER = 1


class RefusedError(Exception):
    """Ends an exchange with an HTTP error."""

    def __init__(self, status: int, cause: str | ProtocolError, id: Any = None) -> None:
        self.status = status
        self.error = InvalidRequestError(cause) if isinstance(cause, str) else cause
        self.id = id


async def respond(send: Send, status: int, body: bytes, headers: Iterable[tuple[bytes, bytes]]) -> None:
    fields = [(b"content-length", b"%d" % len(body)), *headers] if status != 204 else [*headers]
    await send({"type": "http.response.start", "status": status, "headers": fields})
    await send({"type": "http.response.body", "body": body})


async def refuse(send: Send, refused: RefusedError) -> None:
    body = jsonrpc.dump(jsonrpc.error_response(refused.id, refused.error))
    headers = [(b"content-type", JSON), *_retry_after(refused.error)]
    if refused.status == 405:
        headers.append((b"allow", b"POST"))
    await respond(send, refused.status, body, headers)


def _retry_after(error: ProtocolError | None) -> Headers:
    return [(b"retry-after", b"%d" % math.ceil(error.retry_after))] if type(error) is OverloadedError else []


def event(data: bytes, id: str | None = None) -> bytes:
    return b"%bevent: message\ndata: %b\n\n" % (b"id: %b\n" % id.encode() if id else b"", data)


class Reply(Channel):
    headers: dict[bytes, bytes]
    scope: anyio.CancelScope
    """Around the work for this exchange. The `Watcher` sets it, and cancels it when the client goes away."""
    statuses: dict[int, int] = {}  # noqa: RUF012
    """The JSON-RPC errors that this revision gives an HTTP status of their own."""
    opening = b""
    """What a stream begins with."""
    started = False
    ended = False
    _reading_since: float | None = None
    _turn: anyio.Lock | None = None

    def __init__(self, scope: Scope, receive: Receive, send: Send, headers: dict[bytes, bytes]) -> None:
        self.headers = headers
        self.principal = scope.get("mcploom.principal")
        self.extra_headers: Headers = []
        self.asgi = scope
        self._receive = receive
        self._send = send
        self._last_write = 0.0
        accept = headers.get(b"accept") or b"*/*"
        self.takes_stream = b"text/event-stream" in accept or b"*/*" in accept or b"text/*" in accept
        self.takes_json = JSON in accept or b"*/*" in accept or b"application/*" in accept

    @property
    def address(self) -> str | None:  # type: ignore[override]
        client = self.asgi.get("client")
        return client[0] if client else None

    async def read(self, limits: Limits) -> bytes:
        declared = self.headers.get(b"content-length", b"")
        size = int(declared[:20]) if declared.isdigit() else 0
        parts: list[bytes] = []
        received = 0
        while max(size, received) <= limits.max_message_size:
            self._reading_since = time.monotonic()
            message = await self._receive()
            self._reading_since = None
            if message["type"] != "http.request":
                raise RefusedError(400, "The client went away")
            parts.append(message.get("body", b""))
            received += len(parts[-1])
            if not message.get("more_body") and received <= limits.max_message_size:
                return b"".join(parts)
        raise RefusedError(413, jsonrpc.too_large(limits))

    async def respond(
        self, status: int, body: bytes = b"", headers: Iterable[tuple[bytes, bytes]] = ()
    ) -> None:
        self.started = self.ended = True
        await respond(self._send, status, body, [*headers, *self.extra_headers])

    async def write(self, chunk: bytes, *, last: bool = False) -> None:
        """Adds to the event stream, which the first write opens."""
        if self.ended:
            return
        opening = []
        if not self.started:
            chunk, headers = self.opening + chunk, _STREAM_HEADERS + self.extra_headers
            opening.append({"type": "http.response.start", "status": 200, "headers": headers})
        self.started, self.ended = True, last
        await self._emit(*opening, {"type": "http.response.body", "body": chunk, "more_body": not last})

    async def pass_on(self, message: MutableMapping[str, Any]) -> None:
        """Sends a part of another worker's response, which has its own keep-alives."""
        self.started, self.takes_stream = True, False
        self.ended = message["type"] == "http.response.body" and not message.get("more_body")
        await self._emit(message)

    async def _emit(self, *messages: MutableMapping[str, Any]) -> None:
        """In the order of the calls, although the ASGI server may make one of them wait."""
        turn = self._turn = self._turn or anyio.Lock()
        try:
            turn.acquire_nowait()
        except anyio.WouldBlock:
            await turn.acquire()
        self._last_write = time.monotonic()
        try:
            for message in messages:
                # Without the head, no later writer could go on.
                with (
                    anyio.CancelScope(shield=True)
                    if message["type"] == "http.response.start"
                    else nullcontext()
                ):
                    await self._send(message)
        except OSError:
            self.abandon()
        finally:
            turn.release()

    async def send(self, data: bytes) -> None:
        if self.takes_stream:
            await self.write(event(data))

    async def finish(self, data: bytes | None, error: ProtocolError | None = None) -> None:
        status = 200 if error is None else self._status_of(error)
        if self.ended or self.started or data is None or (status == 200 and not self.takes_json):
            await self.write(event(data) if data else b"", last=True)
        else:
            headers = [(b"content-type", JSON), *(self._explain(error) if error else ())]
            await self.respond(status, data, headers)

    def _status_of(self, error: ProtocolError) -> int:
        if isinstance(error, InsufficientScopeError):
            return 403
        return 429 if isinstance(error, OverloadedError) else self.statuses.get(error.code, 200)

    def _explain(self, error: ProtocolError) -> Headers:
        if isinstance(error, InsufficientScopeError) and "mcploom.challenge" in self.asgi:
            return [(b"www-authenticate", self.asgi["mcploom.challenge"](error.scopes).encode())]
        return _retry_after(error)

    def abandon(self) -> None:
        self.ended = True
        self.scope.cancel()

    async def watch(self, keep_alive: float) -> None:
        """Notices the client going away or not reading, and keeps a quiet stream open."""
        while self._reading_since is not None:
            if time.monotonic() - self._reading_since > 2 * keep_alive:
                await refuse(self._send, RefusedError(408, "The body stopped coming (Limits.keep_alive)"))
                self.abandon()
                return
            await anyio.sleep(_MOMENT)
        pause = min(keep_alive, _RESUMABLE_AFTER) if self.opening else keep_alive
        async with anyio.create_task_group() as group:
            group.start_soon(self._await_disconnect)
            while not self.ended:
                await anyio.sleep(pause)
                pause, quiet = keep_alive, time.monotonic() - self._last_write
                is_writing = self._turn is not None and self._turn.locked()
                if is_writing and quiet > 2 * keep_alive:
                    self.abandon()
                elif not is_writing and quiet > keep_alive / 2 and self.takes_stream:
                    group.start_soon(self.write, b": keep-alive\n\n")

    async def _await_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            await anyio.sleep(0)
        if not self.ended:
            self.abandon()


class Watcher:
    """Watching an exchange costs more than a quick call does, so only those that last are watched."""

    def __init__(self, background: Background, keep_alive: float) -> None:
        self._background = background
        self._keep_alive = keep_alive
        # This event loop's own class, which anyio would otherwise look up for each request.
        self._new_scope = type(anyio.CancelScope())
        self._recent: set[Reply] = set()
        self._watched: dict[Reply, anyio.CancelScope] = {}
        self._sweeping = False

    def add(self, reply: Reply) -> None:
        reply.scope = self._new_scope()
        self._recent.add(reply)
        if not self._sweeping:
            self._sweeping = True
            self._background.spawn(self._sweep)

    def discard(self, reply: Reply) -> None:
        self._recent.discard(reply)
        if reply in self._watched:
            self._watched.pop(reply).cancel()

    async def _sweep(self) -> None:
        await anyio.sleep(_MOMENT)
        self._sweeping = False
        while self._recent:
            reply = self._recent.pop()
            self._watched[reply] = self._background.spawn(reply.watch, self._keep_alive)
