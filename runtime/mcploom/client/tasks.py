"""The Tasks extension: a tool call whose result is collected later."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Unpack

import anyio

from mcploom import types
from mcploom.client.backoff import Backoff
from mcploom.client.call import Call
from mcploom.client.connection import is_error
from mcploom.client.listening import may_pass
from mcploom.client.wire import parse_result
from mcploom.errors import InvalidResponseError, InvalidValueError, MCPError, TaskCancelledError
from mcploom.jsonrpc import Wire
from mcploom_protocol.client import CallOptions

if TYPE_CHECKING:
    from mcploom.client.caller import Caller
    from mcploom_protocol.extensions.tasks.types import GetTaskResult

_DEFAULT_INTERVAL_MS = 500
_SHORTEST_INTERVAL_MS = 10
_LONGEST_INTERVAL_MS = 3_600_000
_MAX_TRIES = 9
_RUNNING = ("working", "input_required")


class Task:
    """A tool call that runs on the server by itself. `Client.task(id)` picks it up in any process."""

    def __init__(
        self, caller: "Caller", seed: Wire, check: Callable[[Call, Wire], Awaitable[None]] | None = None
    ) -> None:
        self.id: str | None = None
        """`None` if the server answered at once, and made no task."""
        if seed.get("resultType") == "task":
            self.id = seed.get("taskId")
            if not isinstance(self.id, str):
                raise InvalidResponseError("The answer to tools/call is a task with no taskId")
        self._caller = caller
        self._state = seed
        self._check = check
        self._answered: set[str] = set()

    async def status(self, **options: Unpack[CallOptions]) -> "GetTaskResult":
        """The task as the server has it now."""
        if self.id is None:
            raise InvalidValueError("The server answered at once and made no task: use result()")
        return await self._caller.call(self._caller.methods["tasks/get"], {"taskId": self.id}, options)  # type: ignore[no-any-return]

    async def cancel(self, **options: Unpack[CallOptions]) -> None:
        """Asks the server to stop. The task may finish all the same."""
        if self.id is not None:
            await self._caller.call(self._caller.methods["tasks/cancel"], {"taskId": self.id}, options)

    async def result(self, **options: Unpack[CallOptions]) -> types.CallToolResult:
        """Waits, with no deadline unless one is given, and answers the task's questions on the way.

        Giving up leaves the task running.
        """
        options = {"timeout": None, "max_duration": None, **options}
        result: types.CallToolResult = await self._caller.call(
            self._caller.methods["tasks/get"], {"taskId": self.id}, options, lambda call, *_: self._wait(call)
        )
        return result

    async def see_through(self, call: Call) -> Any:
        """Waits as part of the call that made the task. Nobody else knows of it, so giving up cancels it."""
        try:
            return await self._wait(call)
        except BaseException:
            session = self._caller.link.session
            if self.id is not None and self._state.get("status") in _RUNNING and session is not None:
                session.request_soon(self._caller.methods["tasks/cancel"], {"taskId": self.id})
            raise

    async def _wait(self, call: Call) -> Any:
        result = self._state if self.id is None else await self._follow(call)
        parsed = parse_result(self._caller.methods["tools/call"], result)
        if self._check is not None:
            await self._check(call, result)
        return parsed

    async def _follow(self, call: Call) -> Wire:
        caller, reports, reported = self._caller, 0, None
        if self._state.get("status") == "working":
            await anyio.sleep(_interval(self._state, call))
        while True:
            before, self._state = self._state, await self._ask(call, "tasks/get", {"taskId": self.id})
            state = self._state
            # A task is meant to run long, so any answer is a sign of life unless the caller asked for more.
            has_changed = any(state.get(key) != before.get(key) for key in ("status", "statusMessage"))
            if has_changed or not call.has_own_timeout:
                call.restart()
            if state.get("status") not in _RUNNING:
                return self._outcome(state)
            # A task has no progress notifications. Its status messages stand in for them.
            if call.on_progress and state.get("statusMessage") not in (None, reported):
                reports, reported = reports + 1, state["statusMessage"]
                report = {"progressToken": self.id, "progress": reports, "message": reported}
                await call.tell_progress(caller.methods["notifications/progress"].parse_params(report))
            questions = state["inputRequests"] if state["status"] == "input_required" else {}
            if questions := {key: each for key, each in questions.items() if key not in self._answered}:
                call.count_round(caller.settings.limits)
                update = {"taskId": self.id, "inputResponses": await caller.answer(call, questions)}
                await self._ask(call, "tasks/update", update)
                self._answered.update(questions)
            await anyio.sleep(_interval(state, call))

    async def _ask(self, call: Call, name: str, params: Wire) -> Wire:
        """These requests are safe to repeat, so a server that is away for a moment does not cost the task."""
        method, backoff = self._caller.methods[name], Backoff()
        for tries_left in reversed(range(_MAX_TRIES)):
            await backoff.wait()
            try:
                with Call(name, self._caller.settings.timeout, pause_also=call.pause) as step:
                    result = await self._caller.complete(step, method, params)
                break
            except MCPError as error:
                if not (tries_left and may_pass(error)):
                    raise
        parse_result(method, result)
        return result

    def _outcome(self, state: Wire) -> Wire:
        if state.get("status") == "cancelled":
            raise TaskCancelledError(f"The task was cancelled: {state.get('statusMessage') or self.id}")
        if state.get("status") == "completed" and isinstance(result := state.get("result"), dict):
            return result
        if is_error(error := state.get("error")):
            raise self._caller.settings.protocol.error(error)
        raise InvalidResponseError("The task is not running, and has neither a result nor an error")


def _interval(state: Wire, call: Call) -> float:
    """The server's polling interval, shortened where it would use up the deadline."""
    asked = state.get("pollIntervalMs")
    millis = min(asked, _LONGEST_INTERVAL_MS) if isinstance(asked, int | float) else _DEFAULT_INTERVAL_MS
    return min(max(millis, _SHORTEST_INTERVAL_MS) / 1000, call.timeout / 2)
