"""Serving on standard input and output."""

import io
import os
import signal
import sys
import threading

import anyio

from mcploom.errors import TransportError
from mcploom.pipes import LineReader, LineWriter, Overflow
from mcploom.server.connection import Connection
from mcploom.server.request import Channel
from mcploom.server.service import Service

# Requests are not read while the client has this many bytes of responses yet to take.
_MOST_UNREAD = 64 * 1024 * 1024


class _Pipe(Channel):
    def __init__(self, writer: LineWriter, reading: anyio.CancelScope) -> None:
        self._writer = writer
        self._reading = reading

    async def send(self, data: bytes) -> None:
        try:
            await self._writer.send(data)
        except TransportError:
            self._reading.cancel()


def claim_wire() -> tuple[int, int]:
    """Takes descriptors 0 and 1 away from handlers and their children, whose output then goes to stderr."""
    wire = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    # Only now, so that what was printed while importing does not reach the wire either.
    sys.stdout.flush()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    return wire


async def serve(service: Service, wire: tuple[int, int]) -> None:
    limits = service.limits
    reader, writer = LineReader(wire[0], limits.max_message_size), LineWriter(wire[1])
    reading = anyio.CancelScope()
    connection = Connection(service, _Pipe(writer, reading))

    def take(line: bytes | Overflow) -> None:
        if isinstance(line, Overflow):
            connection.refuse_oversized(line.head)
        else:
            connection.receive(line)

    if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
        service.background.spawn(_stop_on_signal, reading)
    try:
        with reading:
            while await reader.pump(take, pause=lambda: writer.backlog > _MOST_UNREAD):
                await writer.drain(_MOST_UNREAD)
    finally:
        await connection.aclose(limits.shutdown_grace)
        with anyio.move_on_after(limits.shutdown_grace, shield=True):
            await writer.drain()
        await writer.aclose()


async def _stop_on_signal(reading: anyio.CancelScope) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        await anext(signals)
    reading.cancel()
