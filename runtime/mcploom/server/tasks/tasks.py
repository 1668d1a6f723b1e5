"""Starts tasks, and serves the extension's methods for those of any process."""

import dataclasses
import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
import anyio.lowlevel
import anyio.to_thread
from pydantic_core import ValidationError, from_json

from mcploom import jsonrpc
from mcploom.concurrency import Background, logger
from mcploom.errors import InternalError, InvalidParamsError, OverloadedError
from mcploom.jsonrpc import Wire
from mcploom.server.changes import TASK_STATUS, Filter
from mcploom.server.request import Request, Route
from mcploom.server.tasks.running import Body, RunningTask, failed, moved_to, timestamp
from mcploom.server.tasks.store import Record, Store
from mcploom_protocol.extensions.tasks import METHODS

if TYPE_CHECKING:
    from mcploom.server.core import Core
    from mcploom.server.service import Service

T = TypeVar("T")

CAPABILITY = METHODS["tasks/get"].capability
_POLL = 0.1
_LONGEST_POLL = 2.0
# How long `tasks/update` and `tasks/cancel` wait, so that the next `tasks/get` shows their effect.
_SETTLING = 2.0


def offer_tasks(core: "Core") -> None:
    extension = core.protocol.module("extensions.tasks")
    methods = dict(extension.METHODS)
    # A response to a question that is not open is to be ignored, whatever it holds.
    methods["tasks/update"] = dataclasses.replace(methods["tasks/update"], params=methods["tasks/get"].params)
    for name, handle in (("tasks/get", _get), ("tasks/update", _update), ("tasks/cancel", _cancel)):
        core.add_route(name, Route(handle, methods[name], extension=extension.EXTENSION, is_feature=True))
    core.filters["taskIds"] = Filter(TASK_STATUS, _watchable)


async def _get(request: Request) -> Wire:
    record = await request.service.tasks.find(request, request.params["taskId"])
    return _with_interval(record)


async def _update(request: Request) -> Wire:
    tasks, given = request.service.tasks, request.params.get("inputResponses")
    record = await tasks.find(request, request.params["taskId"])
    if not isinstance(given, dict):
        raise InvalidParamsError("Invalid params: inputResponses must be an object")
    questions = record.state.get("inputRequests", {})
    responses = {key: given[key] for key in questions if key in given}
    try:
        for key, response in responses.items():
            request.service.core.protocol.methods[questions[key]["method"]].parse_result(response)
    except ValidationError as error:
        raise InvalidParamsError(f"Invalid params: {jsonrpc.describe(error, under=(key,))}") from None
    if responses:
        await tasks.command(
            record,
            {"responses": responses},
            lambda now: not responses.keys() & now.state.get("inputRequests", ()),
        )
    return {}


async def _cancel(request: Request) -> Wire:
    tasks = request.service.tasks
    record = await tasks.find(request, request.params["taskId"])
    if not record.is_over:
        await tasks.command(record, {"cancel": True}, lambda now: now.is_over)
    return {}


async def _watchable(request: Request, ids: Any) -> list[str]:
    request.require_capability(CAPABILITY)
    if not isinstance(ids, list) or not all(isinstance(each, str) for each in ids):
        raise InvalidParamsError("Invalid params: taskIds must be a list of strings")
    tasks, granted = request.service.tasks, []
    for id in ids[: request.service.limits.max_subscriptions]:
        try:
            if tasks.announces(await tasks.find(request, id)):
                granted.append(id)
        except InvalidParamsError:
            continue
    return granted


def _with_interval(record: Record) -> Wire:
    """Short tasks are collected promptly, and long ones are not asked after too often."""
    interval = min(max((time.time() - record.created) / 4, _POLL), _LONGEST_POLL)
    return {**record.state, "pollIntervalMs": round(interval * 1000)}


class Tasks:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self._store: Store | None = None
        self._opening = anyio.Lock()
        self._threads = anyio.CapacityLimiter(8)
        self._running: dict[str, RunningTask] = {}
        self._runners = Background()
        self._collecting = False

    def _open(self) -> Store:
        if self._service.cluster is not None:
            from mcploom.server.workers.store import RedisStore

            return RedisStore(self._service.cluster.bus)
        from mcploom.server.tasks.sqlite import SQLiteStore

        return SQLiteStore(self._service.core.info["name"], self._service.core.task_file)

    async def _use(self, action: Callable[[Store], T]) -> T:
        try:
            if self._store is None:
                async with self._opening:
                    self._store = self._store or await anyio.to_thread.run_sync(self._open)
            return await anyio.to_thread.run_sync(action, self._store, limiter=self._threads)
        except Exception as error:
            logger.error("The task store failed: %s: %s", type(error).__name__, error)
            raise OverloadedError("The task store is unavailable. The server's log says why") from None

    async def start(self, request: Request, body: Body) -> Wire:
        """Stores a task, and only then runs it and returns its handle."""
        limits, now = self._service.limits, time.time()
        if len(self._running) >= limits.max_tasks:
            raise OverloadedError("Too many tasks are running (Limits.max_tasks)")
        seed = {
            "taskId": secrets.token_urlsafe(24),
            "createdAt": timestamp(),
            "ttlMs": round(limits.task_ttl * 1000),
        }
        record = Record(
            request.channel.owner,
            list(request.scopes),
            "",
            now,
            now + limits.task_ttl,
            moved_to(seed, "working"),
        )
        task = self._running[record.id] = RunningTask(self, record, request)
        try:
            await self.save(record)
            await anyio.lowlevel.checkpoint_if_cancelled()
        except BaseException:
            del self._running[record.id]
            raise
        self._runners.spawn(self._run, task, body)
        if not self._collecting:
            self._collecting = True
            self._service.background.spawn(self._collect)
        return {"resultType": "task", **_with_interval(record)}

    async def _run(self, task: RunningTask, body: Body) -> None:
        try:
            await task.run(body)
        finally:
            del self._running[task.record.id]

    async def save(self, record: Record) -> bool:
        def save(store: Store) -> bool:
            record.worker = record.worker or store.worker
            return store.save(record.id, record.to_bytes(), record.expires, record.is_over)

        if accepted := await self._use(save):
            self._service.announce(TASK_STATUS, _with_interval(record))
        return accepted

    async def load(self, id: str) -> Record | None:
        data = await self._use(lambda store: store.load(id))
        record = None if data is None else Record.from_bytes(data)
        if record is None or record.expires < time.time():
            return None
        if record.is_over or await self._use(lambda store: store.is_alive(record.worker)):
            return record
        cause = InternalError("The server process that ran this task ended before it finished")
        record.state = failed(record.state, cause)
        return record if await self.save(record) else await self.load(id)

    async def find(self, request: Request, id: str) -> Record:
        request.require_capability(CAPABILITY)
        record = await self.load(id)
        # Another user is told no more than that there is no such task.
        if record is None or record.owner != request.channel.owner:
            raise InvalidParamsError("There is no such task. It may have expired (Limits.task_ttl)")
        if record.scopes:
            request.require_scopes(record.scopes)
        return record

    def announces(self, record: Record) -> bool:
        return record.id in self._running or record.is_over or self._service.cluster is not None

    async def repeat_status(self, id: str) -> None:
        if record := await self.load(id):
            self._service.listeners.deliver(TASK_STATUS, _with_interval(record))

    async def command(self, record: Record, command: Wire, has_effect: Callable[[Record], bool]) -> None:
        if record.id in self._running:
            self._running[record.id].obey(command)
        else:
            await self._use(lambda store: store.post(record.worker, jsonrpc.dump([record.id, command])))
        with anyio.move_on_after(_SETTLING):
            while (now := await self.load(record.id)) is not None and not has_effect(now):
                await anyio.sleep(_POLL / 10)

    async def _collect(self) -> None:
        """Takes what other processes received for the tasks that run here."""
        while self._running:
            await anyio.sleep(_POLL)
            try:
                for id, command in map(from_json, await self._use(lambda store: store.collect())):
                    if id in self._running:
                        self._running[id].obey(command)
            except OverloadedError:
                await anyio.sleep(1)
        self._collecting = False

    async def aclose(self) -> None:
        grace = self._service.limits.shutdown_grace
        await self._runners.join(grace)
        for task in self._running.values():
            task.stop(
                failed(task.record.state, InternalError("The server stopped before this task finished"))
            )
        await self._runners.join(grace)
        await self._runners.aclose()
        if self._store is not None:
            await anyio.to_thread.run_sync(self._store.close)
