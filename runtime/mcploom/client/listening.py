"""A subscription to changes, which outlives the connections that carry it."""

import logging
from collections import deque
from typing import TYPE_CHECKING, Self

from pydantic import ValidationError

from mcploom import types
from mcploom.client.backoff import Backoff
from mcploom.client.call import Call
from mcploom.concurrency import Background, Signal
from mcploom.errors import (
    CallTimeoutError,
    DefinitionError,
    HTTPStatusError,
    MCPError,
    OverloadedError,
    ProtocolError,
    TransportError,
)
from mcploom.jsonrpc import Wire, describe, request
from mcploom.protocol import LIST_CHANGES, RESOURCE_UPDATED

if TYPE_CHECKING:
    from mcploom.client.caller import Caller

logger = logging.getLogger("mcploom.client")

RESOURCES = "resourceSubscriptions"


class Events:
    """The notifications that `listen` asked for, in order.

    Where some may have been missed, after a lost connection or because the reader fell far behind,
    there is one event for everything that is watched.
    """

    def __init__(self, caller: "Caller", filter: Wire) -> None:
        self.filter = filter
        self._caller = caller
        self._uris = set(filter.get(RESOURCES, ()))
        self._accepted: Wire | None = None
        self._queue: deque[types.ServerNotification] = deque()
        self._changed = Signal()
        self._task = Background()
        self._failure: Exception | None = None
        self._ended = False

    @property
    def accepted(self) -> types.SubscriptionFilter:
        """The part of what was asked for that the server reports."""
        return self._caller.settings.protocol.types.SubscriptionFilter.from_wire(self._accepted or {})  # type: ignore[no-any-return]

    async def __aenter__(self) -> Self:
        self._caller.require_open()
        self._caller.listeners.add(self)
        self._task.spawn(self._run)
        try:
            while self._accepted is None and not self._ended:
                await self._changed.wait()
            if self._accepted is None:
                raise self._failure or TransportError("The client is closed")
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._caller.listeners.discard(self)
        await self._task.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> types.ServerNotification:
        while not self._queue:
            if self._ended:
                raise self._failure or StopAsyncIteration
            if not self._task:
                raise DefinitionError("The events of listen() come inside its `with` block")
            await self._changed.wait()
        return self._queue.popleft()

    async def _run(self) -> None:
        backoff = Backoff()
        try:
            while True:
                await backoff.wait()
                try:
                    await self._subscribe()
                except MCPError as error:
                    if self._accepted is None or not may_pass(error):
                        raise
                    logger.info("The subscription was lost, and will be made again: %s", error)
        except Exception as error:
            self._failure = error
        finally:
            self._ended = True
            self._changed.notify()

    async def _subscribe(self) -> None:
        def on_live(accepted: Wire) -> None:
            call.lift_deadline()
            again, self._accepted = self._accepted is not None, accepted
            self._caller.on_change(None, {})
            if again:
                self.assume_all_changed()
            self._changed.notify()

        with Call("subscriptions/listen", self._caller.settings.timeout) as call:
            await (await self._caller.link.get(call)).subscribe(call, self, on_live)
        if self._accepted is None:
            raise TransportError("The server ended the subscription before it had acknowledged it")

    def wants(self, method: str, params: Wire) -> bool:
        if method != RESOURCE_UPDATED:
            return bool(self.filter.get(LIST_CHANGES.get(method, "")))
        # A server may report a change to something inside the resource that is watched.
        uri = params["uri"]
        return uri in self._uris or any(uri.startswith(each.rstrip("/") + "/") for each in self._uris)

    def put(self, method: str, params: Wire) -> None:
        if len(self._queue) >= self._caller.settings.limits.max_backlog + len(self._uris):
            self._queue.clear()
            self.assume_all_changed()
        self._append(method, params)

    def assume_all_changed(self) -> None:
        self._queue.clear()
        accepted = self._accepted or {}
        for method, key in LIST_CHANGES.items():
            if accepted.get(key):
                self._append(method, {})
        for uri in accepted.get(RESOURCES) or ():
            self._append(RESOURCE_UPDATED, {"uri": uri})

    def _append(self, name: str, params: Wire) -> None:
        method = self._caller.methods.get(name)
        if method is None or method.is_request:
            return logger.debug("Skipped the unknown notification %.100r", name)
        try:
            self._queue.append(method.parse_message(request(None, name, params)))
        except ValidationError as error:
            logger.warning("Skipped a malformed %s: %r", name, describe(error))
        return self._changed.notify()


def may_pass(error: MCPError) -> bool:
    """Whether the same request may succeed after a while."""
    if isinstance(error, HTTPStatusError):
        return error.status not in (401, 403, 407)
    if isinstance(error, ProtocolError):
        return error.code == OverloadedError.CODE
    return isinstance(error, TransportError | CallTimeoutError)
