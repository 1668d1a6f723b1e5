"""The link to a server: finding out which revision it speaks, and connecting again when it is lost."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import anyio

from mcploom.client.backoff import Backoff
from mcploom.client.call import Call, Pause
from mcploom.client.connection import SPECIFIED_CODES, Connection
from mcploom.client.handshake import HandshakeSession
from mcploom.client.session import DISCOVER, OnChange, Session
from mcploom.client.settings import Settings
from mcploom.client.transports import Route
from mcploom.client.transports.base import Transport
from mcploom.concurrency import Background
from mcploom.errors import (
    CallTimeoutError,
    HTTPStatusError,
    InvalidResponseError,
    MCPError,
    ProtocolError,
    ServerExitedError,
    TransportError,
    UnsupportedProtocolVersionError,
)
from mcploom_protocol.table import Revision

# How long an unanswered `server/discover` is given. Over HTTP, silence is rare and a cold start is not.
_PROBE_WAIT = 2.0
_PROBE_WAIT_HTTP = 15.0
# Statuses that say nothing about the server's era.
_NO_VERDICT = (401, 403, 407, 408, 429, 502, 503, 504)
_CLOSE_LIMIT = 12.0


class _Attempt:
    """One try at connecting, shared by all who wait for it."""

    def __init__(self) -> None:
        self.done = anyio.Event()
        self.outcome: Session | Exception = TransportError("The client is closed")


class Link:
    def __init__(
        self,
        settings: Settings,
        pinned: Revision | None,
        route: Route,
        on_change: OnChange,
    ) -> None:
        self.session: Session | None = None
        """The latest session, usable or not."""
        self.backoff = Backoff()
        self._settings = settings
        self._pinned = pinned
        self._route = route
        self._on_change = on_change
        self._attempt: _Attempt | None = None
        self._must_probe = True
        self._connections: list[Connection] = []
        self._tasks = Background()
        self._keeper = Background()

    async def get(self, call: Call | None) -> Session:
        """A usable session. Connecting has a task of its own, so a caller that gives up spoils nothing."""
        if self.session is not None and self.session.connection.usable:
            return self.session
        self._start_keeper()
        if self._attempt is None:
            self._attempt = _Attempt()
            self._tasks.spawn(self._try, self._attempt, call.pause if call else nullcontext)
        attempt = self._attempt
        await attempt.done.wait()
        if isinstance(attempt.outcome, Exception):
            raise attempt.outcome
        return attempt.outcome

    async def _try(self, attempt: _Attempt, pause: Pause) -> None:
        try:
            await self.backoff.wait()
            with Call("Connecting to the server", self._settings.timeout, pause_also=pause) as call:
                attempt.outcome = session = await self._connect(call)
            self.session = session
            # The era is the server's, and is remembered until an attempt fails.
            self._must_probe = not session.revision.handshake
            self._on_change(None, {})
        except Exception as error:
            if isinstance(error, CallTimeoutError) and self._connections:
                error.args = (f"{error}{self._connections[-1].transport.last_words()}",)
            attempt.outcome = error
            self._must_probe = True
        finally:
            for connection in self._connections:
                if self.session is None or connection is not self.session.connection:
                    connection.retire()
            self._attempt = None
            attempt.done.set()

    async def _connect(self, call: Call) -> Session:
        protocol = self._settings.protocol
        first = (
            self._pinned or protocol.newest(handshake=not self._must_probe) or protocol.newest(handshake=True)
        )
        older = None if self._pinned else protocol.newest(handshake=True)
        assert first is not None
        try:
            return await self._negotiate(call, await self._open(call, self._route.transport), first, older)
        except ServerExitedError:
            # Some older servers die of a method that they do not know.
            if first.handshake or older is None:
                raise
            return await self._negotiate(call, await self._open(call, self._route.transport), older, None)
        except HTTPStatusError as error:
            revision = first if first.handshake else older
            if self._route.fallback is None or revision is None or error.status not in (400, 404, 405):
                raise
            try:
                connection = await self._open(call, self._route.fallback)
            except TransportError:
                raise error from None
            return await self._negotiate(call, connection, revision, None)

    async def _open(self, call: Call, make_transport: Callable[[], Transport]) -> Connection:
        connection = Connection(make_transport(), self._settings)
        self._connections = [*(old for old in self._connections if not old.finished.is_set()), connection]
        await connection.transport.open(connection, call.pause)
        return connection

    async def _negotiate(
        self, call: Call, connection: Connection, revision: Revision, older: Revision | None
    ) -> Session:
        """Starts from `revision`. A server that shows no sign of being stateless is offered `older`."""
        found: Session | Revision = revision
        if not revision.handshake and older is not None:
            found = await self._probe(call, connection, revision, older)
        elif not revision.handshake:
            found = await self._discover(call, connection, revision)
        session = found if isinstance(found, Session) else await self._initialize(call, connection, found)
        if isinstance(session, HandshakeSession):
            await session.begin(call)
        return session

    async def _probe(
        self, call: Call, connection: Connection, revision: Revision, older: Revision
    ) -> Session | Revision:
        wait = _PROBE_WAIT_HTTP if connection.transport.per_request else _PROBE_WAIT
        wait = min(wait, (self._settings.timeout or math.inf) / 2)
        try:
            with Call(DISCOVER, wait, pause_also=call.pause) as probe:
                return await self._discover(probe, connection, revision)
        except CallTimeoutError:
            pass
        except MCPError as error:
            if not _may_be_older(error):
                raise
            return older
        # The server either ignores the probe or is slow to start. Whether it answers late tells which.
        try:
            session = await self._initialize(call, connection, older)
        except ProtocolError as error:
            if not connection.late_answers and error.code not in SPECIFIED_CODES:
                raise
            return await self._discover(call, connection, revision)
        if connection.late_answers:
            with suppress(ProtocolError, InvalidResponseError):
                if isinstance(found := await self._discover(call, connection, revision), Session):
                    return found
        session.attach()
        return session

    async def _discover(self, call: Call, connection: Connection, revision: Revision) -> Session | Revision:
        """A stateless session, or else the handshake revision that the server prefers."""
        for _ in range(3):
            session = Session(connection, revision, self._settings, self._on_change)
            try:
                await session.discover(call)
            except UnsupportedProtocolVersionError as error:
                supported = error.data.get("supported") if isinstance(error.data, dict) else None
            else:
                supported = session.discovery["supportedVersions"]
                if revision.name in supported:
                    return session
            revision = self._choose(revision, supported)
            if revision.handshake:
                return revision
        raise InvalidResponseError(f"The server keeps refusing {revision.name}, which it claims to support")

    def _choose(self, requested: Revision, supported: Any) -> Revision:
        protocol = self._settings.protocol
        ours = [self._pinned.name] if self._pinned else list(protocol.names)
        shared = [name for name in ours if isinstance(supported, list) and name in supported]
        if shared and (revision := protocol.revision(shared[-1])):
            return revision
        raise UnsupportedProtocolVersionError(
            f"The server supports the revisions {supported!r}, and this client {ours!r}",
            {"requested": requested.name, "supported": supported},
        )

    async def _initialize(self, call: Call, connection: Connection, revision: Revision) -> HandshakeSession:
        session = HandshakeSession(connection, revision, self._settings, self._on_change)
        await session.initialize(call, pinned=self._pinned is not None)
        return session

    def _start_keeper(self) -> None:
        if not self._keeper:
            self._keeper.spawn(self._keep)

    async def _keep(self) -> None:
        """An event loop cancels its tasks as it ends. Nothing opened in it would work in the next."""
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await self._close()

    async def aclose(self) -> None:
        """The keeper does the closing, so it finishes whatever happens to the caller."""
        self._start_keeper()
        await self._keeper.aclose(_CLOSE_LIMIT)

    async def _close(self) -> None:
        await self._tasks.aclose()
        self.backoff.reset()
        for connection in self._connections:
            connection.retire()
        for connection in list(self._connections):
            await connection.aclose()
        await self._route.aclose()


def _may_be_older(error: MCPError) -> bool:
    if isinstance(error, HTTPStatusError):
        return error.status >= 400 and error.status not in _NO_VERDICT
    if isinstance(error, ProtocolError):
        return error.code not in SPECIFIED_CODES
    return isinstance(error, InvalidResponseError)
