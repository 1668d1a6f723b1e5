"""A task that runs in this process."""

import copy
import itertools
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import anyio

from mcploom.concurrency import Signal
from mcploom.errors import InternalError, OverloadedError, ParseError, ProtocolError
from mcploom.jsonrpc import Wire, decode
from mcploom.limits import Limits
from mcploom.server.failures import explain, is_cancellation
from mcploom.server.request import Channel, Request
from mcploom.server.rounds import ask_until_complete
from mcploom.server.tasks.store import Record

if TYPE_CHECKING:
    from mcploom.server.tasks.tasks import Tasks

Body = Callable[[Request], Awaitable[Wire]]

_LASTING = ("taskId", "createdAt", "ttlMs")
# A record and a response each put a few levels around the result.
_STORABLE = Limits(max_depth=190)
_SAVE_PAUSE = 0.05
_RETRY_PAUSE = 0.5


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def moved_to(state: Wire, status: str, **details: object) -> Wire:
    stated = {key: value for key, value in details.items() if value is not None}
    return {**{key: state[key] for key in _LASTING}, "lastUpdatedAt": timestamp(), "status": status, **stated}


def failed(state: Wire, error: ProtocolError) -> Wire:
    return moved_to(state, "failed", statusMessage=error.message, error=error.to_wire())


class _Detached(Channel):
    """The caller as it was. Nothing can be sent to it."""

    def __init__(self, origin: Channel) -> None:
        self.principal, self.headers, self.address = origin.principal, origin.headers, origin.address


class RunningTask:
    def __init__(self, tasks: "Tasks", record: Record, request: Request) -> None:
        self.record = record
        self._tasks = tasks
        self._request = request = copy.copy(request)
        request.channel, request.silent, request.cancelled = _Detached(request.channel), True, False
        request.ask, request.on_progress = self._ask, self._report
        self._scope = request.scope = anyio.CancelScope()
        self._keys = itertools.count(1)
        self._questions: Wire = {}
        self._responses: Wire = {}
        self._message: str | None = None
        self._changed = Signal()

    async def run(self, body: Body) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._keep_stored, self.record.state)
            self._scope.deadline = anyio.current_time() + self.record.expires - time.time()
            with self._scope:
                await self._work(body)
            self.stop(failed(self.record.state, InternalError("The task expired (Limits.task_ttl)")))

    async def _work(self, body: Body) -> None:
        request, service = self._request, self._request.service
        try:
            outcome: Wire | ProtocolError = await ask_until_complete(request, body)
        except BaseException as error:
            if is_cancellation(error):
                raise
            outcome = explain(request, error)
        # What is stored is exactly what the call would have answered.
        data, failure = service.respond(request, outcome)
        if failure is not None:
            self.stop(failed(self.record.state, failure))
        elif data is not None:
            try:
                self.stop(moved_to(self.record.state, "completed", result=decode(data, _STORABLE)["result"]))
            except ParseError as error:
                self.stop(
                    failed(self.record.state, InternalError(f"The result cannot be stored: {error.message}"))
                )

    async def _keep_stored(self, stored: Wire) -> None:
        """Outlasts a store that is down for a while, so that no result is lost."""
        while time.time() < self.record.expires:
            if stored is self.record.state:
                await self._changed.wait()
                continue
            record = copy.copy(self.record)
            try:
                accepted = await self._tasks.save(record)
            except OverloadedError:
                await anyio.sleep(_RETRY_PAUSE)
                continue
            if record.is_over or not accepted:
                break
            stored = record.state
            await anyio.sleep(_SAVE_PAUSE)
        self._request.cancel()

    def stop(self, state: Wire) -> None:
        """The first final state stands."""
        if not self.record.is_over:
            self.record.state = state
            self._changed.notify()
        self._request.cancel()

    def obey(self, command: Wire) -> None:
        if command.get("cancel"):
            self.stop(moved_to(self.record.state, "cancelled", statusMessage="The client cancelled it"))
        for key, response in command.get("responses", {}).items():
            if self._questions.pop(key, None) is not None:
                self._responses[key] = response
                self._show()

    def _show(self) -> None:
        if not self.record.is_over:
            status = "input_required" if self._questions else "working"
            details = {"statusMessage": self._message, "inputRequests": dict(self._questions) or None}
            self.record.state = moved_to(self.record.state, status, **details)
            self._changed.notify()

    def _report(self, message: str) -> None:
        self._message = message.encode(errors="replace").decode()
        self._show()

    async def _ask(self, request: Request, question: Wire) -> Wire:
        # Whatever cannot be sent must fail here, in the handler that asked.
        request.encode(question["method"], question["params"])
        key = f"input_{next(self._keys)}"
        self._questions[key] = question
        self._show()
        try:
            while key not in self._responses:
                await self._changed.wait()
        finally:
            if self._questions.pop(key, None) is not None:
                self._show()
        response: Wire = self._responses.pop(key)
        return response
