"""The client for code that is not async. The same logic runs on an event loop in a thread of its own."""

import asyncio
import atexit
import contextvars
import sys
import threading
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import sniffio

from mcploom import types
from mcploom.client.base import BaseClient, Watch
from mcploom.client.caller import Caller
from mcploom.client.listening import Events
from mcploom.client.tasks import Task
from mcploom.errors import DefinitionError
from mcploom.jsonrpc import Wire
from mcploom_protocol.client import CallOptions, SyncClientStubs
from mcploom_protocol.table import Method

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

if TYPE_CHECKING:
    from mcploom_protocol.extensions.tasks.types import GetTaskResult

T = TypeVar("T")


class _LoopThread:
    """Runs an event loop while its client is open or somebody waits for it."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._lock = threading.Lock()
        self._waiting = 0
        self._thread: threading.Thread | None = None

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if self._thread is threading.current_thread():
            work.close()
            raise DefinitionError("A SyncClient cannot be used from on_progress, on_log or an async callback")
        with self._lock:
            self._thread = self._thread or self._start()
            self._waiting += 1
        # The work sees the caller's context variables, except the one that may say trio.
        context = contextvars.copy_context()
        context.run(sniffio.current_async_library_cvar.set, "asyncio")
        future = context.run(asyncio.run_coroutine_threadsafe, work, self._loop)
        try:
            return future.result()
        finally:
            # After Ctrl-C, this has the server told to stop.
            future.cancel()
            with self._lock:
                self._waiting -= 1
                if self._caller.closed and not self._waiting:
                    atexit.unregister(self.close)
                    self._loop.call_soon_threadsafe(self._loop.stop)
                    self._thread.join(1)
                    self._thread = None

    def _start(self) -> threading.Thread:
        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: loop):
                while True:
                    # Raised by a callback, these come out of its call, and the loop must go on.
                    with suppress(SystemExit, KeyboardInterrupt):
                        return loop.run_forever()

        loop = self._loop = new_event_loop()
        thread = threading.Thread(target=serve, name="mcploom-client", daemon=True)
        thread.start()
        atexit.register(self.close)
        return thread

    def close(self) -> None:
        self.run(self._caller.aclose())


class SyncClient(BaseClient, SyncClientStubs):
    """`Client` without `await`. Any thread may use it, also one that runs an event loop."""

    _stubs_name = "SyncClientStubs"

    @cached_property
    def _loop(self) -> _LoopThread:
        return _LoopThread(self._caller)

    def connect(self) -> None:
        self._loop.run(self._caller.connect())

    def close(self) -> None:
        """Fails the open calls and ends the server's process, in bounded time. `connect` opens it again."""
        self._loop.close()

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, method: Method, params: Wire, options: CallOptions) -> Any:
        return self._loop.run(self._caller.call(method, params, options))

    def request(
        self, method: str, params: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> Wire:
        """Any request, with its parameters and its result as they are on the wire."""
        return self._loop.run(self._request(method, params, options))

    def notify(self, method: str, params: Mapping[str, Any] | None = None) -> None:
        """Any notification."""
        self._loop.run(self._notify(method, params))

    def listen(self, **watch: Unpack[Watch]) -> "SyncEvents":
        """Changes, for `with` and then `for`. None is missed once the block is entered."""
        return SyncEvents(self, self._events(watch))

    def start_task(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> "SyncTask":
        """Calls a tool, and returns as soon as the server has made a task of it."""
        return SyncTask(self, self._loop.run(self._start_task(name, arguments, options)))

    def task(self, id: str) -> "SyncTask":
        """A task that was started earlier, by any client of the same user."""
        return SyncTask(self, self._task(id))


class SyncEvents:
    """`Events` without `await`."""

    def __init__(self, client: SyncClient, events: Events) -> None:
        self._loop = client._loop
        self._events = events

    @property
    def accepted(self) -> types.SubscriptionFilter:
        return self._events.accepted

    def __enter__(self) -> Self:
        self._loop.run(self._events.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.run(self._events.aclose())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> types.ServerNotification:
        try:
            return self._loop.run(self._events.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None


class SyncTask:
    """`Task` without `await`."""

    def __init__(self, client: SyncClient, task: Task) -> None:
        self.id = task.id
        self._loop = client._loop
        self._task = task

    def status(self, **options: Unpack[CallOptions]) -> "GetTaskResult":
        return self._loop.run(self._task.status(**options))

    def cancel(self, **options: Unpack[CallOptions]) -> None:
        self._loop.run(self._task.cancel(**options))

    def result(self, **options: Unpack[CallOptions]) -> types.CallToolResult:
        return self._loop.run(self._task.result(**options))
