"""A limit on each caller's rate of requests."""

import time
from collections import OrderedDict
from dataclasses import dataclass

from mcploom.errors import DefinitionError, OverloadedError

_MOST_CALLERS = 100_000


@dataclass(frozen=True)
class RateLimit:
    """`calls` at once, refilled evenly over `per` seconds. A caller is a principal, or else an address."""

    calls: int
    per: float = 1

    def __post_init__(self) -> None:
        if self.calls < 1 or self.per <= 0:
            raise DefinitionError("A RateLimit needs at least one call in a positive time")


class Allowances:
    def __init__(self, limit: RateLimit) -> None:
        self._limit = limit
        # For each caller, when its allowance is whole again. The least recent caller comes first.
        self._refilled: OrderedDict[str, float] = OrderedDict()

    def spend(self, caller: str) -> None:
        limit, now = self._limit, time.monotonic()
        cost = limit.per / limit.calls
        owed = max(self._refilled.get(caller, now) - now, 0)
        if (wait := owed - (limit.per - cost)) > 0:
            raise OverloadedError(
                f"Over the rate limit of {limit.calls} requests in {limit.per:g} s (rate_limit)", wait
            )
        self._refilled[caller] = now + owed + cost
        self._refilled.move_to_end(caller)
        while len(self._refilled) > _MOST_CALLERS or next(iter(self._refilled.values())) < now:
            self._refilled.popitem(last=False)
