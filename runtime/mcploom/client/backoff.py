"""Growing pauses between attempts to reach a server."""

import random
import time

import anyio

_FIRST = 0.1
_LONGEST = 10.0
_HEALTHY_AFTER = 30.0


class Backoff:
    def __init__(self) -> None:
        self._gap = 0.0
        self._last_attempt = 0.0

    def reset(self) -> None:
        self._gap = 0.0

    async def wait(self) -> None:
        """Spaces the starts of attempts ever wider, until one of them lasts."""
        elapsed = time.monotonic() - self._last_attempt
        if elapsed > _HEALTHY_AFTER:
            self.reset()
        if (remaining := self._gap * random.uniform(0.8, 1) - elapsed) > 0:
            await anyio.sleep(remaining)
        self._gap = min(self._gap * 2 or _FIRST, _LONGEST)
        self._last_attempt = time.monotonic()
