"""Runs plain functions off the event loop.

The pool is our own because a thread that was abandoned, or that waits for the user, must give up its place.
"""

import contextvars
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from queue import SimpleQueue
from typing import Any, TypeAlias

import anyio
import sniffio

from mcploom.concurrency import Signal
from mcploom.errors import MCPError, OverloadedError
from mcploom.limits import Limits

Worker: TypeAlias = "SimpleQueue[_Job | None]"

_current: contextvars.ContextVar["_Job"] = contextvars.ContextVar("mcploom_job")


class _Job:
    is_done = False
    is_abandoned = False
    result: Any = None
    error: BaseException | None = None

    def __init__(self, body: Callable[[], Any], wake: Callable[..., object]) -> None:
        self.body = body
        self.wake = wake
        self.context = contextvars.copy_context()
        self.changed = Signal()
        self.errands: deque[tuple[Awaitable[Any], Future[Any]]] = deque()
        """What the thread wants awaited. The task that waits for the thread does it."""

    def run(self) -> None:
        _current.set(self)
        # No event loop runs in this thread, so the function may start its own.
        sniffio.current_async_library_cvar.set(None)
        try:
            self.result = self.body()
        except BaseException as error:
            self.error = error

    def turn_away(self) -> None:
        while self.is_abandoned and self.errands:
            awaitable, reply = self.errands.popleft()
            getattr(awaitable, "close", lambda: None)()
            reply.set_exception(CancelledError("The call was cancelled"))


class Threads:
    """All but `_work` runs on the event loop."""

    def __init__(self, limits: Limits, call_soon_threadsafe: Callable[..., object]) -> None:
        self._limits = limits
        self._wake = call_soon_threadsafe
        self._places = anyio.Semaphore(limits.max_threads, fast_acquire=True)
        self._idle: list[Worker] = []
        self._most_idle = limits.max_threads
        self._busy = 0

    async def run(self, body: Callable[[], Any]) -> Any:
        await self._places.acquire()
        has_place, job = True, _Job(body, self._wake)
        try:
            self._start(job)
            while not job.is_done:
                if not job.errands:
                    await job.changed.wait()
                    continue
                self._places.release()
                has_place = False
                await _run_errand(*job.errands.popleft())
                await self._places.acquire()
                has_place = True
        finally:
            job.is_abandoned = True
            job.turn_away()
            if has_place:
                self._places.release()
        if job.error is not None:
            raise job.error
        return job.result

    def _start(self, job: _Job) -> None:
        if self._busy >= self._limits.max_threads + self._limits.max_parked:
            raise OverloadedError("Too many threads are stuck or waiting (Limits.max_threads + max_parked)")
        if not self._idle:
            worker: Worker = SimpleQueue()
            threading.Thread(target=self._work, args=[worker], name="mcploom-worker", daemon=True).start()
            self._idle.append(worker)
        self._busy += 1
        self._idle.pop().put(job)

    def _work(self, worker: Worker) -> None:
        while (job := worker.get()) is not None:
            job.context.run(job.run)
            self._wake(self._finish, job, worker)
            del job

    def _finish(self, job: _Job, worker: Worker) -> None:
        self._busy -= 1
        job.is_done = True
        job.changed.notify()
        if len(self._idle) < self._most_idle:
            self._idle.append(worker)
        else:
            worker.put(None)

    def close(self) -> None:
        self._most_idle = 0
        while self._idle:
            self._idle.pop().put(None)


async def _run_errand(awaitable: Awaitable[Any], reply: Future[Any]) -> None:
    try:
        reply.set_result(await awaitable)
    except Exception as error:
        reply.set_exception(error)
    except BaseException:
        reply.set_exception(CancelledError("The call was cancelled"))
        raise


def wait_for(awaitable: Awaitable[Any]) -> Any:
    """Called in a plain function's thread. Raises `concurrent.futures.CancelledError` if its call was."""
    if (job := _current.get(None)) is None:
        getattr(awaitable, "close", lambda: None)()
        raise MCPError("ctx.wait is for a plain function in its own thread. Elsewhere, use await")
    reply: Future[Any] = Future()
    job.errands.append((awaitable, reply))
    if job.is_abandoned:
        job.turn_away()
    else:
        job.wake(job.changed.notify)
    return reply.result()
