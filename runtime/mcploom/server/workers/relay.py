"""Carries an HTTP exchange to the worker that holds its session or its parked call, and the answer back.

A suspended Python function cannot move, so the request goes to it.
"""

import re
import secrets
import time
from collections import deque
from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any

import anyio

from mcploom.concurrency import Signal
from mcploom.errors import OverloadedError
from mcploom.jsonrpc import Wire
from mcploom.server.http.reply import ASGIApp, RefusedError, Reply, refuse
from mcploom.server.workers.bus import LEASE
from mcploom.server.workers.cluster import Cluster

if TYPE_CHECKING:
    from mcploom.server.service import Service

RELAYED = "mcploom.relayed"

_HOLDER = re.compile(r"([0-9a-f]{16})\.")
# Redis drops a subscriber whose buffer passes a few megabytes.
_PIECE = 256 * 1024
_PROBE_PAUSE = 2
_LONGEST_SILENCE = 30
_SCOPE_KEYS = ("type", "http_version", "method", "scheme", "path", "root_path", "client", "server")


class _Link:
    """One end of a relayed exchange. Frames are numbered, because Redis may lose one without a word."""

    def __init__(self, cluster: Cluster, id: str, peer: str, most_waiting: int) -> None:
        self.id = id
        self.peer = peer
        self.is_broken = False
        self.peer_is_gone = False
        self.heard = time.monotonic()
        self._cluster = cluster
        self._most_waiting = most_waiting
        self._sent = self._confirmed = self._received = self._waiting = 0
        self._frames: deque[tuple[Wire, bytes]] = deque()
        self._changed = Signal()

    def signal(self, kind: str) -> None:
        self._cluster.send(self.peer, {"link": self.id, "signal": kind}, report=self._check)

    async def send(self, head: Wire, body: bytes = b"") -> None:
        """A large body goes as several frames, of which the last has `head`."""
        for start in range(0, len(body) or 1, _PIECE):
            self._sent += 1
            frame = {"link": self.id, "number": self._sent, **(head if start + _PIECE >= len(body) else {})}
            self._cluster.send(self.peer, frame, body[start : start + _PIECE], self._confirm)
        while self._confirmed < self._sent and not self.is_broken:
            await self._changed.wait()

    def _confirm(self, reached: int | None) -> None:
        self._confirmed += 1
        self._check(reached)
        self._changed.notify()

    def _check(self, reached: int | None) -> None:
        if not reached:
            # Just after Redis came back, the peer may merely not have subscribed yet.
            self.peer_is_gone = reached == 0 and time.monotonic() - self._cluster.bus.resumed > LEASE
            self.sever()

    def take(self, head: Wire, body: bytes) -> None:
        self._received += 1
        self._waiting += len(body)
        if head["number"] != self._received or self._waiting > self._most_waiting:
            self.sever()
        elif not self.is_broken:
            self._frames.append((head, body))
            self._changed.notify()

    async def receive(self) -> tuple[Wire, bytes] | None:
        """The next whole message, or None once the link is broken."""
        pieces = []
        while self._frames or not self.is_broken:
            if not self._frames:
                await self._changed.wait()
                continue
            head, piece = self._frames.popleft()
            self._waiting -= len(piece)
            pieces.append(piece)
            if "type" in head:
                return head, b"".join(pieces)
        return None

    def sever(self) -> None:
        self.is_broken = True
        self._changed.notify()


class Relay:
    def __init__(self, service: "Service", app: ASGIApp) -> None:
        assert service.cluster is not None
        self._cluster = service.cluster
        self._cluster.on_frame = self._on_frame
        self._service = service
        self._app = app
        self._links: dict[str, _Link] = {}
        # After a timeout a frame may be published twice, and a call must not run twice.
        self._served: deque[str] = deque(maxlen=256)

    def _open(self, id: str, peer: str) -> _Link:
        link = self._links[id] = _Link(self._cluster, id, peer, 2 * self._service.limits.max_message_size)
        return link

    def _close(self, link: _Link) -> None:
        del self._links[link.id]
        link.signal("closed")

    def _on_frame(self, head: Wire, body: bytes) -> None:
        link = self._links.get(head["link"])
        opens = head.get("number") == 1 and head["link"].startswith(head["from"])
        if link is None and opens and head["link"] not in self._served:
            self._served.append(head["link"])
            link = self._open(head["link"], head["from"])
            self._service.background.spawn(self._serve, link)
        if link is None:
            if head.get("signal") == "probe":
                self._cluster.send(head["from"], {"link": head["link"], "signal": "closed"})
            return
        link.heard = time.monotonic()
        match head.get("signal"):
            case None:
                link.take(head, body)
            case "probe":
                link.signal("here")
            case "closed":
                link.sever()

    async def _probe(self, link: _Link) -> None:
        while time.monotonic() - link.heard < _LONGEST_SILENCE:
            await anyio.sleep(_PROBE_PAUSE)
            link.signal("probe")
        link.sever()

    async def forward(self, handle: object, reply: Reply, body: bytes) -> bool:
        """False if no other living worker holds `handle`. Raises `RefusedError` if Redis is down."""
        held = _HOLDER.match(handle) if isinstance(handle, str) else None
        if held is None or (worker := held[1]) == self._cluster.bus.worker or RELAYED in reply.asgi:
            return False
        link = self._open(self._cluster.bus.worker + secrets.token_hex(8), worker)
        probing = self._service.background.spawn(self._probe, link)
        scope = {key: reply.asgi[key] for key in _SCOPE_KEYS if key in reply.asgi}
        try:
            await link.send(
                {"type": "request", "scope": scope, "headers": _as_text(reply.headers.items())}, body
            )
            if link.peer_is_gone:
                return False
            while (received := await link.receive()) is not None:
                head, piece = received
                message = {**head["message"], "body": piece, "headers": _as_bytes(head["headers"])}
                await reply.pass_on(message)
                if message["type"] == "http.response.body" and not message.get("more_body"):
                    return True
        finally:
            probing.cancel()
            self._close(link)
        if not reply.started:
            raise RefusedError(503, OverloadedError("The worker that holds this request cannot be reached"))
        await reply.write(b"", last=True)
        return True

    async def _serve(self, link: _Link) -> None:
        probing = self._service.background.spawn(self._probe, link)
        try:
            if (request := await link.receive()) is not None:
                head, body = request
                scope = {**head["scope"], "headers": _as_bytes(head["headers"]), RELAYED: True}
                scope["mcploom.headers"] = dict(scope["headers"])
                unread = [{"type": "http.request", "body": body}]

                async def receive() -> MutableMapping[str, Any]:
                    if unread:
                        return unread.pop()
                    await link.receive()
                    return {"type": "http.disconnect"}

                async def send(message: MutableMapping[str, Any]) -> None:
                    rest = {key: value for key, value in message.items() if key not in ("body", "headers")}
                    head = {
                        "type": "response",
                        "message": rest,
                        "headers": _as_text(message.get("headers", ())),
                    }
                    if not link.is_broken:
                        await link.send(head, message.get("body", b""))

                try:
                    await self._app(scope, receive, send)
                except RefusedError as refused:
                    await refuse(send, refused)
        finally:
            probing.cancel()
            self._close(link)

    async def drain(self) -> None:
        with anyio.move_on_after(self._service.limits.shutdown_grace):
            while self._links:
                await anyio.sleep(0.05)
        for link in self._links.values():
            link.sever()


def _as_text(headers: Any) -> list[list[str]]:
    return [[each.decode("latin-1") for each in pair] for pair in headers]


def _as_bytes(headers: list[list[str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
