"""One message a line over file descriptors: both ends of the stdio transport."""

import asyncio
import os
import stat
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import anyio
import anyio.to_thread
import sniffio

from mcploom.concurrency import Background, Signal, current_loop
from mcploom.errors import TransportError

_CHUNK = 64 * 1024
_WIDE_PIPE = 1024 * 1024
_HIGH_WATER = 1024 * 1024


def can_wait_on(fd: int) -> bool:
    """Whether the event loop can watch `fd`. Windows pipes, files and terminals need a thread."""
    mode = os.fstat(fd).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _widen(fd: int) -> None:
    """Fewer, larger reads and writes. Each user has a budget for wide pipes, so only large messages ask."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _WIDE_PIPE)


@dataclass(frozen=True, slots=True)
class Overflow:
    """Stands for a line that passed the size limit. The rest of that line is skipped."""

    head: bytes


class LineReader:
    """Reads lines from a descriptor, which stays the caller's to close."""

    def __init__(self, fd: int, limit: int) -> None:
        self._fd = fd
        self._limit = limit
        self._waitable = can_wait_on(fd)
        # Its own, so that busy handlers cannot take the reader's thread.
        self._thread = anyio.CapacityLimiter(1)
        self._parts: list[bytes] = []
        self._size = 0
        self.skipping = False
        self._ended = False

    async def pump(
        self, take: Callable[[bytes | Overflow], None], pause: Callable[[], bool] = lambda: False
    ) -> bool:
        """Hands over each line that is not blank. True if `pause` held, and False at the end of the input."""
        loop = current_loop()
        while not self._ended and not pause():
            if self._waitable and isinstance(loop, asyncio.AbstractEventLoop):
                await self._pump_in(loop, take, pause)
            else:
                self._split(await self._read_chunk(), take)
        return not self._ended

    async def _pump_in(
        self,
        loop: asyncio.AbstractEventLoop,
        take: Callable[[bytes | Overflow], None],
        pause: Callable[[], bool],
    ) -> None:
        """Registering the pipe anew for each read would cost a third of a call."""

        def on_readable() -> None:
            if (chunk := self._read_now()) is not None:
                self._split(chunk, take)
            if self._ended or pause():
                loop.remove_reader(self._fd)
                stopped.set()

        # A callback has no task, by which anyio would recognise the loop.
        sniffio.current_async_library_cvar.set("asyncio")
        stopped = anyio.Event()
        loop.add_reader(self._fd, on_readable)
        try:
            await stopped.wait()
        finally:
            loop.remove_reader(self._fd)

    def _read_now(self) -> bytes | None:
        try:
            return os.read(self._fd, _WIDE_PIPE if self._size >= _CHUNK else _CHUNK)
        except BlockingIOError:
            return None
        except OSError:
            return b""

    async def _read_chunk(self) -> bytes:
        chunk = None
        while chunk is None:
            if self._waitable:
                try:
                    await anyio.wait_readable(self._fd)
                except anyio.ClosedResourceError:
                    return b""
                chunk = self._read_now()
            else:
                chunk = await anyio.to_thread.run_sync(
                    self._read_now, abandon_on_cancel=True, limiter=self._thread
                )
                await anyio.sleep(0.01 if chunk is None else 0)
        return chunk

    def _split(self, chunk: bytes, take: Callable[[bytes | Overflow], None]) -> None:
        self._ended = not chunk
        chunk = chunk or b"\n"
        if len(chunk) == _CHUNK:
            _widen(self._fd)
        start = 0
        while start < len(chunk):
            end = chunk.find(b"\n", start)
            if not self.skipping:
                self._parts.append(chunk[start:] if end < 0 else chunk[start:end])
                self._size += len(self._parts[-1])
                if self._size > self._limit:
                    take(Overflow(self._parts[0][:256]))
                    self._parts.clear()
                    self.skipping = True
            if end < 0:
                return
            line = b"".join(self._parts)
            if line and not line.isspace():
                take(line)
            self._parts.clear()
            self._size = 0
            self.skipping = False
            start = end + 1


class LineWriter:
    """Writes lines to a descriptor, whole and in order, even when a sender is cancelled."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._waitable = can_wait_on(fd)
        if self._waitable:
            os.set_blocking(fd, False)
        self._thread = anyio.CapacityLimiter(1)
        self._queue: deque[memoryview] = deque()
        self._flusher = Background()
        self._drained = Signal()
        self._broken = False
        self.backlog = 0
        """Bytes that the peer has yet to take."""

    def write(self, message: bytes) -> None:
        """Writes what the pipe takes now and queues the rest. Raises `TransportError` if it is closed."""
        if self._broken:
            raise TransportError("The pipe to the peer is closed")
        written = 0
        if self._waitable and not self._queue:
            try:
                written = os.writev(self._fd, (message, b"\n"))
            except BlockingIOError:
                pass
            except OSError as error:
                self._broken = True
                raise TransportError("The pipe to the peer is closed") from error
        if written <= len(message):
            if not self._queue:
                self._flusher.spawn(self._flush)
            self.backlog += len(message) + 1 - written
            # Joining would copy a long message. A short one is not worth a second write.
            if len(message) > _CHUNK:
                _widen(self._fd)
                self._queue += [memoryview(message)[written:], memoryview(b"\n")]
            else:
                self._queue.append(memoryview(message + b"\n")[written:])

    async def send(self, message: bytes) -> None:
        """`write`, then waits while the peer is far behind."""
        self.write(message)
        if self.backlog > _HIGH_WATER:
            await self.drain(_HIGH_WATER)

    async def drain(self, down_to: int = 0) -> None:
        while self.backlog > down_to:
            await self._drained.wait()

    async def _flush(self) -> None:
        try:
            while self._queue:
                written = await self._write_some(self._queue[0])
                self.backlog -= written
                self._queue[0] = self._queue[0][written:]
                if not self._queue[0]:
                    self._queue.popleft()
                    self._drained.notify()
        except (OSError, anyio.ClosedResourceError):
            self._abandon()

    async def _write_some(self, data: memoryview) -> int:
        if not self._waitable:
            return await anyio.to_thread.run_sync(
                os.write, self._fd, data, abandon_on_cancel=True, limiter=self._thread
            )
        while True:
            try:
                return os.write(self._fd, data)
            except BlockingIOError:
                await anyio.wait_writable(self._fd)

    def _abandon(self) -> None:
        self._broken = True
        self._queue.clear()
        self.backlog = 0
        self._drained.notify()

    async def aclose(self) -> None:
        """Drops what is unsent and stops using the descriptor, which stays the caller's to close."""
        self._broken = True
        await self._flusher.aclose()
        self._abandon()
