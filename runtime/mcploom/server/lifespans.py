"""Runs the lifespans of a server and of those mounted on it."""

from typing import TYPE_CHECKING, Any

import anyio

from mcploom.concurrency import Background

if TYPE_CHECKING:
    from mcploom.server.core import Core

# Closing a pool or flushing a buffer must not be cut short by a mere grace period.
_CLEANUP_TIMEOUT = 30


class Lifespans:
    """Each runs in a task of its own, so that no request's cancellation can end it."""

    def __init__(self) -> None:
        self._held: dict[Core, _Held] = {}

    def value_of(self, core: "Core") -> Any:
        return self._held[core].value if core in self._held else None

    async def start(self, core: "Core") -> None:
        """Raises what the lifespan raises. The next call then tries again."""
        if core.lifespan is None:
            return
        held = self._held.get(core) or self._held.setdefault(core, _Held(core))
        if not held.ready.is_set():
            await held.ready.wait()
        if held.error is not None:
            self._held.pop(core, None)
            raise held.error

    async def aclose(self) -> None:
        for held in reversed(list(self._held.values())):
            held.stop.set()
            if not held.ready.is_set():
                held.task.cancel()
            await held.task.join(_CLEANUP_TIMEOUT)


class _Held:
    def __init__(self, core: "Core") -> None:
        self.value: Any = None
        self.error: BaseException | None = None
        self.ready, self.stop = anyio.Event(), anyio.Event()
        self.task = Background()
        self.task.spawn(self._hold, core)

    async def _hold(self, core: "Core") -> None:
        assert core.lifespan is not None
        try:
            with anyio.CancelScope() as scope:
                async with core.lifespan() as self.value:
                    self.ready.set()
                    try:
                        await self.stop.wait()
                    except anyio.get_cancelled_exc_class():
                        # The loop is ending and nobody told us. The code after `yield` must still run.
                        scope.shield = True
        except (Exception, SystemExit) as error:
            self.error = error
            if self.ready.is_set():
                raise
        finally:
            self.ready.set()
