"""Results that the server allows us to keep, and reads that are under way."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio

from mcploom import jsonrpc
from mcploom.jsonrpc import Wire
from mcploom.protocol import LIST_CHANGES, RESOURCE_UPDATED

_TRACE_KEYS = ("traceparent", "tracestate", "baggage")
_ENTRY_OVERHEAD = 512
_FOREVER_MS = 10**12


class Key(NamedTuple):
    method: str
    uri: str | None
    params: bytes
    identity: Hashable

    @classmethod
    def of(cls, method: str, params: Wire, identity: Hashable) -> "Key":
        meta = {key: value for key, value in params.get("_meta", {}).items() if key not in _TRACE_KEYS}
        return cls(method, params.get("uri"), jsonrpc.dump({**params, "_meta": meta}), identity)


@dataclass(slots=True)
class Flight:
    """A read that others may wait for. If it leaves no `data`, they ask for themselves."""

    landed: anyio.Event = field(default_factory=anyio.Event)
    wanted: bool = False
    data: bytes | None = None


class Cache:
    """Holds JSON, so that every caller gets objects of its own. The least recently used goes first."""

    def __init__(self, max_size: int) -> None:
        self.flights: dict[Key, Flight] = {}
        """A read that is taken out of here may be stale: nobody else joins it, and it is not stored."""
        self._entries: OrderedDict[Key, tuple[float, bytes]] = OrderedDict()
        self._room = self._max_size = max_size

    def get(self, key: Key) -> bytes | None:
        expiry, data = self._entries.get(key, (0, None))
        if time.monotonic() >= expiry:
            self._remove(key)
            return None
        self._entries.move_to_end(key)
        return data

    def put(self, key: Key, data: bytes, ttl_ms: float) -> None:
        self._remove(key)
        if _weight(key, data) <= self._max_size:
            self._entries[key] = time.monotonic() + min(ttl_ms, _FOREVER_MS) / 1000, data
            self._room -= _weight(key, data)
            while self._room < 0:
                self._remove(next(iter(self._entries)))

    def _remove(self, key: Key) -> None:
        if entry := self._entries.pop(key, None):
            self._room += _weight(key, entry[1])

    def forget(self, prefix: str, uri: str | None = None) -> None:
        """Forgets the results of the methods that start with `prefix`, or only those for one resource."""
        for key in [*self._entries, *self.flights]:
            if key.method.startswith(prefix) and uri in (None, key.uri):
                self._remove(key)
                self.flights.pop(key, None)

    def invalidate(self, notification: str | None, params: Wire) -> None:
        if notification is None:
            self.forget("")
        elif notification == RESOURCE_UPDATED:
            self.forget("resources/", params["uri"])
        elif notification in LIST_CHANGES:
            self.forget(notification.split("/")[1] + "/")


def _weight(key: Key, data: bytes) -> int:
    return len(key.params) + len(data) + _ENTRY_OVERHEAD
