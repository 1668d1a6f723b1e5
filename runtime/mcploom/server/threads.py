"""Runs plain functions off the event loop."""

from collections.abc import Callable
from typing import Any

import anyio
import anyio.to_thread

from mcploom.errors import OverloadedError


class Threads:
    """A cancelled call leaves its thread behind, so those are counted too."""

    def __init__(self, most: int) -> None:
        self._limiter = anyio.CapacityLimiter(most)
        self._most = most
        self._running: set[object] = set()

    async def run(self, body: Callable[[], Any]) -> Any:
        if len(self._running) >= 2 * self._most:
            raise OverloadedError("Too many cancelled calls still hold their threads (Limits.max_threads)")
        return await anyio.to_thread.run_sync(
            self._count, body, abandon_on_cancel=True, limiter=self._limiter
        )

    def _count(self, body: Callable[[], Any]) -> Any:
        self._running.add(token := object())
        try:
            return body()
        finally:
            self._running.remove(token)
