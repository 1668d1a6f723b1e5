"""Server-sent events, parsed as bytes: only CR and LF end a line, whatever else the text holds."""

from typing import NamedTuple

from mcploom.errors import LimitError
from mcploom.jsonrpc import too_large
from mcploom.limits import Limits

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_FIELD_NAME_ROOM = 16


class Event(NamedTuple):
    kind: bytes
    data: bytes


class EventParser:
    """Parses a stream, and the streams that resume it. Its time is linear and its memory bounded."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.last_id: bytes = b""
        self.retry: float | None = None
        """The seconds that the server wants us to wait before we resume."""
        self.restart()

    def restart(self) -> None:
        """Begins a new stream. An event that the old one left unfinished is dropped."""
        self._line = bytearray()
        self._data = bytearray()
        self._kind = b""
        self._id = self.last_id
        self._after_cr = False
        self._at_start = True
        self.comments = 0

    def feed(self, chunk: bytes) -> list[Event]:
        """The events with data that `chunk` completes. Raises `LimitError`."""
        events: list[Event] = []
        if chunk:
            pieces = (chunk.removeprefix(b"\n") if self._after_cr else chunk).splitlines(keepends=True)
            self._after_cr = chunk.endswith(b"\r")
            for piece in pieces:
                text = piece.rstrip(b"\r\n")
                self._line += text
                if len(self._line) + len(self._data) > self._limits.max_message_size + _FIELD_NAME_ROOM:
                    raise LimitError(too_large(self._limits))
                if len(text) < len(piece):
                    self._end_line(events)
        return events

    def _end_line(self, events: list[Event]) -> None:
        line, self._line = self._line, bytearray()
        if self._at_start:
            line, self._at_start = line.removeprefix(_BYTE_ORDER_MARK), False
        if not line:
            self.last_id = self._id
            if self._data and not self._data.isspace():
                events.append(Event(self._kind or b"message", bytes(self._data[:-1])))
            self._data, self._kind = bytearray(), b""
            return
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value
            self._data += b"\n"
        elif not name:
            self.comments += 1
        elif name == b"event":
            self._kind = bytes(value)
        elif name == b"id" and b"\0" not in value:
            self._id = bytes(value)
        elif name == b"retry" and value.isdigit() and len(value) < 10:
            self.retry = int(value) / 1000
