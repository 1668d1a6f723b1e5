"""A call as its caller sees it: one deadline and one outcome, however many requests it takes."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import TracebackType
from typing import Any, Self, TypeAlias

import anyio

from mcploom.errors import CallTimeoutError, DefinitionError, LimitError
from mcploom.limits import Limits
from mcploom_protocol.client import CallOptions

OnProgress: TypeAlias = Callable[[Any], object]
Pause: TypeAlias = Callable[[], AbstractContextManager[None]]
"""Stops a call's clock for the length of a `with` block."""

_LONGEST = 3600


def check_options(options: Mapping[str, Any]) -> None:
    """The stubs take any keyword, so a misspelt option or a tool's argument would be lost in silence."""
    for name, value in options.items():
        if name not in CallOptions.__optional_keys__:
            raise DefinitionError(f"A call has no option {name}=. A tool's arguments go in a dict")
        is_seconds = value is None or (isinstance(value, int | float) and not math.isnan(value))
        if name in ("timeout", "max_duration") and not is_seconds:
            raise DefinitionError(f"{name}= takes a number of seconds or None, not {value!r}")


class Call:
    """Entered by the caller's task. Any task may restart, pause or abort it."""

    def __init__(
        self,
        name: str,
        timeout: float | None,
        longest: float | None = None,
        on_progress: OnProgress | None = None,
        pause_also: Pause = nullcontext,
    ) -> None:
        self.name = name
        self.on_progress = on_progress
        self.use_cache = True
        self.has_own_timeout = False
        """Whether the caller gave this one call a `timeout=`."""
        self.undelivered = False
        """Set when the last request failed without the server having acted on it."""
        self.timeout = math.inf if timeout is None else timeout
        self._longest = max(_LONGEST, self.timeout) if longest is None else longest
        self._error: BaseException | None = None
        self._pause_also = pause_also
        self._pauses = 0
        self._paused_at = 0.0
        self.rounds = 0

    def __enter__(self) -> Self:
        now = anyio.current_time()
        self._due = now + self.timeout
        self._final = now + self._longest
        self._scope = anyio.CancelScope(deadline=min(self._due, self._final))
        self._scope.__enter__()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not self._scope.__exit__(kind, error, trace) or error is None:
            return
        if self._error is not None:
            raise self._error from self._error.__cause__
        if self._due > self._final:
            raise CallTimeoutError(
                f"{self.name} was still running after {self._longest:g} s (max_duration=)"
            ) from None
        raise CallTimeoutError(f"{self.name} got no answer in {self.timeout:g} s (timeout=)") from None

    def restart(self) -> None:
        """The server has shown that it is at work."""
        self._due = (self._paused_at if self._pauses else anyio.current_time()) + self.timeout
        self._arm()

    def lift_deadline(self) -> None:
        self.timeout = self._final = math.inf
        self.restart()

    async def tell_progress(self, params: Any) -> None:
        if self.on_progress and inspect.isawaitable(pending := self.on_progress(params)):
            await pending

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Stops the clock while the call waits for the user, not for the server."""
        if not self._pauses:
            self._paused_at = anyio.current_time()
        self._pauses += 1
        self._arm()
        try:
            with self._pause_also():
                yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                lost = anyio.current_time() - self._paused_at
                self._due += lost
                self._final += lost
                self._arm()

    def _arm(self) -> None:
        self._scope.deadline = math.inf if self._pauses else min(self._due, self._final)

    def abort(self, error: BaseException) -> None:
        """Stops whatever the call waits for, and has it raise `error`."""
        self._error = self._error or error
        self._scope.cancel()

    def count_round(self, limits: Limits) -> int:
        self.rounds += 1
        if self.rounds > limits.max_input_rounds:
            raise LimitError(
                f"{self.name} asked for input more than {limits.max_input_rounds} times"
                " (Limits.max_input_rounds)"
            )
        return self.rounds
