"""Tasks that belong to an object and not to an `async with`, on asyncio and trio."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, TypeVarTuple

import anyio

T = TypeVar("T")
Args = TypeVarTuple("Args")

logger = logging.getLogger("mcploom")


def current_loop() -> Any:
    """Asyncio's running loop, or trio's token."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        import trio

        return trio.lowlevel.current_trio_token()


async def uninterrupted(work: Awaitable[T]) -> T:
    """Puts a cancellation off until `work` is done, also asyncio's own, which ignores anyio's shields."""
    with anyio.CancelScope(shield=True):
        if not isinstance(current_loop(), asyncio.AbstractEventLoop):
            return await work
        task = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.wait([task])
            raise
    raise AssertionError("nothing cancels this scope")


class Background:
    """A set of tasks that any task may add to, cancel or close, in any order.

    A task group must be left by the task that entered it, and wraps its errors in groups. That rules it
    out for clients that close in any order, and for ASGI apps whose lifespan nobody runs. A task that
    raises is logged, and disturbs no other.
    """

    def __init__(self) -> None:
        # The values keep asyncio's tasks alive: its loop holds them only weakly.
        self._tasks: dict[anyio.CancelScope, object] = {}
        self._idle: anyio.Event | None = None

    def __len__(self) -> int:
        return len(self._tasks)

    def spawn(self, function: Callable[[*Args], Awaitable[Any]], *args: *Args) -> anyio.CancelScope:
        """Starts a task, and returns the scope that cancels it."""
        scope = anyio.CancelScope()
        if isinstance(loop := current_loop(), asyncio.AbstractEventLoop):
            self._tasks[scope] = loop.create_task(self._run(scope, function, args))
        else:
            import trio

            context = contextvars.copy_context()
            self._tasks[scope] = trio.lowlevel.spawn_system_task(
                self._run, scope, function, args, context=context
            )
        return scope

    async def _run(
        self, scope: anyio.CancelScope, function: Callable[..., Awaitable[Any]], args: tuple[Any, ...]
    ) -> None:
        try:
            with scope:
                await function(*args)
        except Exception:
            logger.exception("A background task failed")
        finally:
            del self._tasks[scope]
            if self._idle is not None and not self._tasks:
                self._idle.set()
                self._idle = None

    def cancel(self) -> None:
        for scope in list(self._tasks):
            scope.cancel()

    async def join(self, timeout: float) -> None:
        """Waits until no task is left, for `timeout` seconds at most."""
        if self._tasks:
            self._idle = self._idle or anyio.Event()
            with anyio.move_on_after(timeout):
                await self._idle.wait()

    async def aclose(self, timeout: float = 1) -> None:
        """Cancels every task and gives them `timeout` seconds to unwind, even if the caller is cancelled."""
        self.cancel()
        with anyio.CancelScope(shield=True):
            await self.join(timeout)


class Signal:
    """Wakes whoever waits for a condition that they then check again. Unlike an event, it is reusable."""

    __slots__ = ("_event",)

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()
