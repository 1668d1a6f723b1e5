"""The handshake revisions over HTTP: session ids, the GET stream, DELETE, and resumption."""

import itertools
import secrets
import time
from collections import OrderedDict, deque
from typing import Any

import anyio

from mcploom import headers as names
from mcploom import jsonrpc
from mcploom.errors import InvalidRequestError, OverloadedError, ParseError, ProtocolError
from mcploom.server.connection import Connection
from mcploom.server.http.reply import RefusedError, Reply, event
from mcploom.server.request import Channel
from mcploom.server.service import Service

SESSION = names.SESSION.encode()
_VERSION = names.VERSION.encode()
_RETRY_MS = 500
_STATUSES = {each("").code: 400 for each in (ParseError, InvalidRequestError)}


class Stream(Channel):
    """The events of one POST, or of the GET stream. It outlives the exchanges that carry it."""

    def __init__(self, session: "HTTPSession", reply: Reply) -> None:
        self.principal, self.headers, self.address = reply.principal, reply.headers, reply.address
        self.name = str(next(session.stream_numbers))
        self.reply: Reply | None = reply
        self.log: deque[tuple[int, bytes]] = deque()
        """The latest events, with their numbers."""
        self.count = 0
        self.done = False
        self._session = session
        if session.primes_streams:
            reply.opening = b"id: %b-0\nretry: %d\ndata: \n\n" % (self.name.encode(), _RETRY_MS)

    async def send(self, data: bytes) -> None:
        self.count += 1
        chunk = event(data, f"{self.name}-{self.count}")
        self.log.append((self.count, chunk))
        self._session.remember(self, len(chunk))
        if self.reply is not None and self.reply.takes_stream:
            await self.reply.write(chunk)

    async def finish(self, data: bytes | None, error: ProtocolError | None = None) -> None:
        reply = self.reply
        if reply is not None and not reply.started and not reply.ended:
            await reply.finish(data, error)
        elif data is not None:
            await self.send(data)
        self.done = True
        self._session.forget_if_spent(self)
        await self.detach()

    async def interrupt(self) -> None:
        if self.reply is not None and self.reply.opening and self.reply.takes_stream:
            await self.detach()

    async def detach(self) -> None:
        reply, self.reply = self.reply, None
        if reply is not None:
            await reply.write(b"", last=True)
            reply.scope.cancel()

    def abandon(self) -> None:
        if self.reply is not None:
            self.reply.abandon()

    async def resume(self, reply: Reply, seen: int) -> None:
        """Sends what came after event `seen`, and then goes on live."""
        self.abandon()
        self.reply = None
        await reply.write(b"")
        while seen < self.count and self.log:
            missed = [chunk for number, chunk in self.log if number > seen]
            seen = self.count
            await reply.write(b"".join(missed))
        self.reply = reply
        if self.done:
            await self.detach()


class HTTPSession:
    def __init__(self, service: Service, owner: str) -> None:
        self.connection = Connection(service)
        self.owner = owner
        self.stream_numbers = itertools.count(1)
        self.streams: dict[str, Stream] = {}
        self.changes: Stream | None = None
        self.replies: set[Reply] = set()
        self.last_used = time.monotonic()
        self._most_kept = service.limits.max_replay_size
        self._kept: deque[tuple[Stream, int]] = deque()
        self._kept_size = 0

    @property
    def primes_streams(self) -> bool:
        return self.connection.session is not None and self.connection.session.revision.primes_streams

    def open_stream(self, reply: Reply) -> Stream:
        stream = Stream(self, reply)
        self.streams[stream.name] = stream
        return stream

    def remember(self, stream: Stream, size: int) -> None:
        """Makes room for the newest event, which is kept whatever its size."""
        while self._kept and self._kept_size + size > self._most_kept:
            oldest, freed = self._kept.popleft()
            oldest.log.popleft()
            self._kept_size -= freed
            self.forget_if_spent(oldest)
        self._kept.append((stream, size))
        self._kept_size += size

    def forget_if_spent(self, stream: Stream) -> None:
        if stream.done and not stream.log:
            self.streams.pop(stream.name, None)

    async def aclose(self, grace: float = 0) -> None:
        await self.connection.aclose(grace)
        for stream in list(self.streams.values()):
            with anyio.move_on_after(1):
                await stream.detach()
        for reply in self.replies:
            reply.abandon()


class Sessions:
    def __init__(self, service: Service) -> None:
        self._service = service
        # The least recently used comes first.
        self._sessions: OrderedDict[str, HTTPSession] = OrderedDict()
        service.background.spawn(self._expire)

    async def serve(self, reply: Reply, message: Any = None) -> None:
        """Serves a GET, a DELETE, or the POST of `message`."""
        reply.statuses = _STATUSES
        verb = reply.asgi["method"]
        opens = type(message) is dict and message.get("method") == "initialize" and "id" in message
        id, session = self._open(reply, message) if opens else self._find(reply, jsonrpc.id_of(message))
        session.replies.add(reply)
        try:
            if verb == "DELETE":
                session.replies.remove(reply)
                await self._sessions.pop(id).aclose()
                await reply.respond(200)
            elif verb == "GET":
                await self._get(session, reply)
            else:
                await self._post(id, session, reply, message, opens)
        finally:
            session.replies.discard(reply)
            session.last_used = time.monotonic()
            if id in self._sessions:
                self._sessions.move_to_end(id)

    def _open(self, reply: Reply, message: Any) -> tuple[str, HTTPSession]:
        if len(self._sessions) >= self._service.limits.max_sessions:
            idle = next((id for id, each in self._sessions.items() if not each.replies), None)
            if idle is None:
                error = OverloadedError("Too many open connections (Limits.max_sessions)")
                raise RefusedError(503, error, jsonrpc.id_of(message))
            self._close(idle)
        return self._service.held_here(secrets.token_urlsafe(24)), HTTPSession(self._service, reply.owner)

    def _find(self, reply: Reply, request_id: Any) -> tuple[str, HTTPSession]:
        id = reply.headers.get(SESSION, b"").decode("latin-1")
        if not id:
            fault = "A request needs its protocol version in _meta, or the Mcp-Session-Id from initialize"
            raise RefusedError(400 if reply.asgi["method"] == "POST" else 405, fault, request_id)
        session = self._sessions.get(id)
        # Another user is told no more than that there is no such session.
        if session is None or session.owner != reply.owner:
            raise RefusedError(404, "The session has ended or never existed. Initialize again", request_id)
        version = reply.headers.get(_VERSION, b"").decode("latin-1")
        if version and version not in self._service.core.revisions:
            raise RefusedError(400, f"Unsupported MCP-Protocol-Version {version[:40]!r}", request_id)
        return id, session

    async def _post(self, id: str, session: HTTPSession, reply: Reply, message: Any, opens: bool) -> None:
        stream = session.open_stream(reply)
        if not session.connection.accept(message, stream):
            del session.streams[stream.name]
            await reply.respond(202)
            return
        if opens and session.connection.session is not None:
            self._sessions[id] = session
            reply.extra_headers.append((SESSION, id.encode()))
        # In these revisions a lost connection does not cancel: the call runs in a task of its own.
        await anyio.sleep_forever()

    async def _get(self, session: HTTPSession, reply: Reply) -> None:
        if not reply.takes_stream:
            raise RefusedError(406, "A GET must accept text/event-stream")
        if last := reply.headers.get(b"last-event-id", b"").decode("latin-1"):
            name, _, number = last.partition("-")
            stream = session.streams.get(name)
            seen = int(number) if number.isascii() and number.isdigit() and len(number) < 19 else None
            if stream is None or seen is None or not 0 <= stream.count - seen <= len(stream.log):
                raise RefusedError(
                    400, "The events after Last-Event-ID are not kept (Limits.max_replay_size)"
                )
            if stream.done and seen == stream.count:
                await reply.respond(204)
                return
            await stream.resume(reply, seen)
        else:
            # The newest GET takes over, since the server may not yet know that the last one is dead.
            if session.changes is not None:
                session.changes.abandon()
                await session.changes.finish(None)
            session.changes = stream = session.open_stream(reply)
            await reply.write(b"" if reply.opening else b": open\n\n")
        if stream is not session.changes:
            await anyio.sleep_forever()
        assert session.connection.session is not None
        await session.connection.session.send_changes(stream)
        await stream.detach()

    def _close(self, id: str) -> None:
        self._service.background.spawn(self._sessions.pop(id).aclose)

    async def _expire(self) -> None:
        timeout = self._service.limits.session_timeout
        while True:
            await anyio.sleep(timeout / 10)
            oldest = time.monotonic() - timeout
            for id in [
                id for id, each in self._sessions.items() if each.last_used < oldest and not each.replies
            ]:
                self._close(id)

    async def aclose(self) -> None:
        async with anyio.create_task_group() as group:
            while self._sessions:
                group.start_soon(self._sessions.popitem()[1].aclose, self._service.limits.shutdown_grace)
