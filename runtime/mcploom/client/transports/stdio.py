"""The stdio transport: one message a line, to and from a child process."""

import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Mapping

import anyio
from anyio.abc import Process

from mcploom.client.call import Pause
from mcploom.client.connection import Connection, Exchange
from mcploom.client.transports.base import Transport
from mcploom.client.transports.process import Family, Stdio, start
from mcploom.concurrency import Background
from mcploom.errors import LimitError, ServerExitedError, TransportError
from mcploom.jsonrpc import too_large
from mcploom.limits import Limits
from mcploom.pipes import LineReader, LineWriter, Overflow

logger = logging.getLogger("mcploom.client.stderr")

_CHUNK = 64 * 1024
_HIGH_WATER = 1024 * 1024
_EXIT_GRACE = 2.0
_STDERR_LINES = 20
_STDERR_WIDTH = 2000


class StdioTransport(Transport):
    def __init__(self, spec: Stdio, limits: Limits) -> None:
        self._spec = spec
        self._name = os.path.basename(spec.command)
        self._limits = limits
        self._process: Process | None = None
        self._descriptors: list[int] = []
        self._readers = Background()
        self._tasks = Background()
        self._stderr: deque[str] = deque(maxlen=_STDERR_LINES)
        # Only a server that talks sense is given time to leave by itself.
        self._responsive = False

    async def open(self, receiver: Connection, pause: Pause) -> None:
        self.receiver = receiver
        (their_input, self._input), (output, their_output), (errors, their_errors) = (
            os.pipe() for _ in range(3)
        )
        self._descriptors = [self._input, output, errors]
        try:
            with anyio.CancelScope(shield=True):
                self._process = process = await start(self._spec, their_input, their_output, their_errors)
        finally:
            for descriptor in (their_input, their_output, their_errors):
                os.close(descriptor)
        self._writer = LineWriter(self._input)
        self._output = LineReader(output, self._limits.max_message_size)
        self._readers.spawn(self._read_messages)
        self._readers.spawn(LineReader(errors, _CHUNK).pump, self._take_stderr)
        self._tasks.spawn(self._await_exit, process)

    async def send(self, data: bytes, headers: Mapping[str, str], reply: Exchange | None) -> None:
        try:
            # Waiting comes first, so calls that give up on a server that does not read leave nothing behind.
            await self._writer.drain(_HIGH_WATER)
            self._writer.write(data)
        except TransportError:
            # How the process ended says more than a broken pipe does.
            self._tasks.spawn(self._report_end)
            if reply is not None:
                reply.call.undelivered = True

    async def _read_messages(self) -> None:
        await self._output.pump(self._take_message)
        self._tasks.spawn(self._report_end)

    def _take_message(self, line: bytes | Overflow) -> None:
        if isinstance(line, Overflow):
            self._tasks.spawn(self._report_overflow, line.head)
        else:
            self._responsive = True
            self.receiver.receive(line)

    def _take_stderr(self, line: bytes | Overflow) -> None:
        text = (line.head if isinstance(line, Overflow) else line).decode(errors="replace").rstrip()
        self._stderr.append(text[-_STDERR_WIDTH:])
        try:
            (self._spec.on_stderr or self._log)(text)
        except Exception:
            logger.exception("on_stderr failed")

    def _log(self, line: str) -> None:
        logger.info("%s: %r", self._name, line)

    async def _report_overflow(self, head: bytes) -> None:
        """One long line costs one call. A line that does not end costs the process."""
        with anyio.move_on_after(1):
            while self._output.skipping:
                await anyio.sleep(0.01)
            self.receiver.overflow(head)
            return
        self._responsive = False
        self.receiver.lose(LimitError(too_large(self._limits)))

    async def _await_exit(self, process: Process) -> None:
        await process.wait()
        await self._report_end()

    async def _report_end(self) -> None:
        assert self._process is not None
        with anyio.move_on_after(1):
            await self._process.wait()
        # Last words may still be in the pipes, which the process's children can hold open for ever.
        await self._readers.join(0.25)
        code, stderr = self._process.returncode, "\n".join(self._stderr)
        what = "closed its end of the pipe" if code is None else f"exited with code {code}"
        message = f"The server ({self._name}) {what}{self.last_words()}"
        self.receiver.lose(ServerExitedError(message, code, stderr))

    def last_words(self) -> str:
        return "\n".join([". The end of its stderr:", *self._stderr]) if self._stderr else ""

    async def aclose(self) -> None:
        try:
            if self._process is not None:
                family = Family(self._process)
                with anyio.move_on_after(0.25):
                    await self._writer.drain()
                await self._writer.aclose()
                _close(self._descriptors.pop(0))
                await family.end(_EXIT_GRACE if self._responsive else 0)
                await self._readers.join(0.1)
        finally:
            await self._readers.aclose()
            await self._tasks.aclose()
            while self._descriptors:
                _close(self._descriptors.pop())


def _close(descriptor: int) -> None:
    if sys.platform == "win32":
        # There it waits for any thread that is still blocked on the descriptor.
        threading.Thread(target=os.close, args=(descriptor,), daemon=True).start()
    else:
        os.close(descriptor)
