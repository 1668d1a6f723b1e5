"""This worker's part in a server of several: it shares changes and the key that seals request state."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio.to_thread
from pydantic_core import from_json

from mcploom import jsonrpc
from mcploom.errors import OverloadedError
from mcploom.jsonrpc import Wire
from mcploom.server.changes import TASK_STATUS, params_of
from mcploom.server.workers.bus import EVERYONE, Bus, Report

if TYPE_CHECKING:
    from mcploom.server.service import Service


class Cluster:
    def __init__(self, service: "Service", url: str) -> None:
        self.bus = Bus(url, service.core.info["name"], self._on_message, self._on_resume)
        self.on_frame: Callable[[Wire, bytes], None] = lambda head, body: None
        """Takes, on the event loop, what was sent to this worker alone."""
        self._service = service

    async def open(self) -> None:
        await anyio.to_thread.run_sync(self.bus.open)
        await anyio.to_thread.run_sync(self._share_key)

    def _share_key(self) -> None:
        core = self._service.core
        if not core.has_stated_key:
            core.state_key = self.bus.agree("state-key", core.state_key)

    def send(self, worker: str, head: Wire, body: bytes = b"", report: Report | None = None) -> None:
        """`report` is called on the event loop."""
        message = b"%b\n%b" % (jsonrpc.dump({**head, "from": self.bus.worker}), body)
        self.bus.publish(worker, message, report and partial(self._service.call_soon, report))

    def announce(self, method: str, params: Wire) -> None:
        # A task's result can be large, so the others read it from the store.
        self.send(EVERYONE, {"change": method, "params": _subject_only(method, params)})

    def _on_message(self, message: bytes) -> None:
        # Read on the loop, where a message that makes no sense is logged and ends no thread.
        if message:
            self._service.call_soon(self._receive, message)

    def _receive(self, message: bytes) -> None:
        line, _, body = message.partition(b"\n")
        head = from_json(line)
        if "change" not in head:
            self.on_frame(head, body)
        elif head["from"] != self.bus.worker:
            self._deliver(head["change"], head["params"])

    def _deliver(self, method: str, params: Wire) -> None:
        if method != TASK_STATUS:
            self._service.listeners.deliver(method, params)
        elif (method, params["taskId"]) in self._service.listeners.by_topic:
            self._service.background.spawn(self._repeat_status, params["taskId"])

    async def _repeat_status(self, id: str) -> None:
        with suppress(OverloadedError):
            await self._service.tasks.repeat_status(id)

    def _on_resume(self) -> None:
        # A Redis that kept nothing has lost the key too.
        self._share_key()
        self._service.call_soon(self._catch_up)

    def _catch_up(self) -> None:
        """Anything may have changed while this worker could not hear."""
        for topic in list(self._service.listeners.by_topic):
            self._deliver(topic[0], params_of(topic))

    async def aclose(self) -> None:
        await anyio.to_thread.run_sync(self.bus.close)


def _subject_only(method: str, params: Wire) -> Wire:
    return {"taskId": params["taskId"]} if method == TASK_STATUS else params
