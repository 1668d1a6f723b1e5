"""One server of a host: its client, and the tasks that keep its lists current."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import anyio

from mcploom.client import Client
from mcploom.client.backoff import Backoff
from mcploom.client.listening import may_pass
from mcploom.concurrency import Background, Signal
from mcploom.errors import MCPError, MethodNotFoundError
from mcploom.host.registry import Registry

KINDS = {"tools": "tools", "prompts": "prompts", "resources": "resources", "resource_templates": "resources"}
"""Each list, and the capability that offers it and reports its changes."""
_LISTEN_PATIENCE = 2
_BETWEEN_READS = 0.05
_FIRST_PAUSE = 1
_LONGEST_PAUSE = 120

logger = logging.getLogger("mcploom.host")


class Link:
    def __init__(
        self,
        name: str,
        make_client: Callable[[], Client],
        registries: Mapping[str, Registry[Any]],
        changed: Signal,
    ) -> None:
        self.name = name
        self.client: Client | None = None
        self.faults: dict[str, Exception] = {}
        """What last went wrong with each list, or with the connection."""
        self._make_client = make_client
        self._registries = registries
        self._changed = changed
        self._stale: set[str] = set()
        self._this_read = anyio.Event()
        self._next_read = anyio.Event()
        self._wake = Signal()
        self._listener = Background()
        self._pause = _FIRST_PAUSE

    def refresh(self) -> anyio.Event:
        """Has the lists read again, after connecting if need be. The event is set when that is over."""
        self._mark_stale(*KINDS)
        return self._next_read

    def _mark_stale(self, *kinds: str) -> None:
        self._stale.update(kinds)
        self._wake.notify()

    async def run(self) -> None:
        """Works until it is cancelled, and then closes the client."""
        try:
            while True:
                self._this_read, self._next_read = self._next_read, anyio.Event()
                await self._update()
                self._this_read.set()
                self._changed.notify()
                await self._rest()
        finally:
            client, self.client = self.client, None
            self._this_read.set()
            self._next_read.set()
            with anyio.CancelScope(shield=True):
                await self._listener.aclose()
                if client is not None:
                    await client.aclose()

    async def _update(self) -> None:
        if self.client is None:
            self._stale.clear()
            try:
                client = self._make_client()
                await client.connect()
            except Exception as error:
                self._note("connection", error)
                return
            self.client = client
            self.faults.clear()
            self._stale.update(KINDS)
        if not self._listener:
            # Listening comes first, or a change between the two would be missed.
            settled = anyio.Event()
            self._listener.spawn(self._listen, self.client, settled)
            with anyio.move_on_after(_LISTEN_PATIENCE):
                await settled.wait()
        kinds, self._stale = self._stale | self.faults.keys(), set()
        async with anyio.create_task_group() as reads:
            for kind in kinds:
                reads.start_soon(self._read, self.client, kind)

    async def _rest(self) -> None:
        """Waits for a reason to read again. A fault that may pass by itself is one, ever more rarely."""
        retry = any(isinstance(fault, MCPError) and may_pass(fault) for fault in self.faults.values())
        await anyio.sleep(_BETWEEN_READS)  # A burst of changes costs one read.
        with anyio.move_on_after(self._pause if retry else None):
            while not self._stale:
                await self._wake.wait()
        self._pause = min(2 * self._pause, _LONGEST_PAUSE) if retry else _FIRST_PAUSE

    async def _listen(self, client: Client, settled: anyio.Event) -> None:
        offers = client.server_capabilities
        wanted: dict[str, Any] = {
            f"{topic}_list_changed": True for topic in KINDS.values() if getattr(offers, topic) is not None
        }
        backoff = Backoff()
        while wanted:
            await backoff.wait()
            try:
                async with client.listen(**wanted) as events:
                    settled.set()
                    self._mark_stale(*KINDS)
                    async for event in events:
                        self._mark_stale(*(kind for kind in KINDS if f"/{KINDS[kind]}/" in event.method))
                break
            except MCPError as error:
                logger.info("Server %r does not report changes: %s", self.name, error)
                if not may_pass(error):
                    break
            settled.set()
        settled.set()

    async def _read(self, client: Client, kind: str) -> None:
        items = []
        try:
            if getattr(client.server_capabilities, KINDS[kind]) is not None:
                items = getattr(await getattr(client, f"list_{kind}")(cache=False), kind)
        except MethodNotFoundError:
            pass  # Some servers declare more than they implement.
        except Exception as error:
            self._note(kind, error)
            return
        self.faults.pop(kind, None)
        self._registries[kind].update(self.name, items)

    def note_late(self, error: Exception) -> None:
        """The fault stands until the connection, or the read under way, has an outcome of its own."""
        if not self.faults:
            self._note("connection" if self.client is None else "tools", error)

    def _note(self, what: str, error: Exception) -> None:
        if not self.faults:
            logger.warning("Server %r failed: %r", self.name, error)
        self.faults[what] = error
        self._changed.notify()
