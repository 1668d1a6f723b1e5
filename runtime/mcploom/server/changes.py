"""Change notifications: who listens for what, and the backlog of each listener."""

import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from mcploom.concurrency import Signal, logger
from mcploom.errors import InvalidParamsError, OverloadedError
from mcploom.jsonrpc import Wire
from mcploom.limits import Limits
from mcploom.protocol import LIST_CHANGES, RESOURCE_UPDATED, SUBSCRIPTION_KEY
from mcploom.server.request import Request

Topic: TypeAlias = tuple[str, str | None]
"""A notification's method and, where it has one, its subject."""

TASK_STATUS = "notifications/tasks"
LIST_TOPICS: list[Topic] = [(method, None) for method in LIST_CHANGES]
# The parameter that holds a notification's subject.
_SUBJECTS = {RESOURCE_UPDATED: "uri", TASK_STATUS: "taskId"}
_STALLED = 1.0


def params_of(topic: Topic) -> Wire:
    return {} if topic[1] is None else {_SUBJECTS[topic[0]]: topic[1]}


class Listener:
    def __init__(self, listeners: "Listeners", on_drop: Callable[[], object]) -> None:
        self.topics: set[Topic] = set()
        self.closed = False
        self._listeners = listeners
        self._on_drop = on_drop
        self._backlog: OrderedDict[object, tuple[str, Wire]] = OrderedDict()
        self._wake = Signal()
        self._pumps = 0
        self._sending_since: float | None = None

    def watch(self, topics: Iterable[Topic]) -> None:
        new = set(topics) - self.topics
        lists = sum(topic in self.topics or topic in new for topic in LIST_TOPICS)
        if len(self.topics) + len(new) - lists > self._listeners.limits.max_subscriptions:
            raise InvalidParamsError("Too many subscriptions for one listener (Limits.max_subscriptions)")
        self.topics |= new
        for topic in new:
            self._listeners.by_topic.setdefault(topic, set()).add(self)

    def unwatch(self, topics: Iterable[Topic]) -> None:
        for topic in self.topics.intersection(topics):
            self.topics.remove(topic)
            self._listeners.by_topic[topic].remove(self)
            if not self._listeners.by_topic[topic]:
                del self._listeners.by_topic[topic]

    def offer(self, topic: Topic, params: Wire) -> None:
        is_full = len(self._backlog) >= self._listeners.limits.max_backlog
        if is_full and self._sending_since is not None and time.monotonic() - self._sending_since > _STALLED:
            logger.warning("Dropped a listener that does not read (Limits.max_backlog)")
            self._sending_since = None
            self._on_drop()
        # A notification only says that something changed, so those that cannot go out yet can be merged.
        self._backlog[topic if is_full or not self._pumps else object()] = (topic[0], params)
        self._wake.notify()

    async def pump(self, send: Callable[[str, Wire], Awaitable[None]]) -> None:
        """Sends notifications as they come, until the listener is closed."""
        self._pumps += 1
        try:
            while self._backlog or not self.closed:
                if self._backlog:
                    self._sending_since = time.monotonic()
                    await send(*self._backlog.popitem(last=False)[1])
                    self._sending_since = None
                else:
                    await self._wake.wait()
        finally:
            self._pumps -= 1
            self._sending_since = None

    def close(self) -> None:
        self.unwatch(tuple(self.topics))
        self._listeners.requests.discard(self)
        self.closed = True
        self._wake.notify()


class Listeners:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.by_topic: dict[Topic, set[Listener]] = {}
        self.requests: set[Listener] = set()
        """The listeners that are `subscriptions/listen` requests. Each other one belongs to a session."""
        self.deliveries = 0

    def __len__(self) -> int:
        return len(self.requests)

    def deliver(self, method: str, params: Wire) -> None:
        topic = (method, params.get(_SUBJECTS.get(method, "")))
        for listener in tuple(self.by_topic.get(topic, ())):
            self.deliveries += 1
            listener.offer(topic, params)

    def close(self) -> None:
        for listener in self.requests.union(*self.by_topic.values()):
            listener.close()


@dataclass(frozen=True)
class Filter:
    """A key of a subscription's filter that lists subjects."""

    method: str
    allowed: Callable[[Request, list[str]], Awaitable[Collection[str]]]
    """Those of the subjects that this caller may watch. It may raise instead."""


async def listen(request: Request) -> Wire:
    """Serves `subscriptions/listen`."""
    service, wanted = request.service, request.params["notifications"]
    capabilities = service.core.capabilities()
    granted: Wire = {}
    topics: list[Topic] = []
    for method, key in LIST_CHANGES.items():
        if wanted.get(key) and method.split("/")[1] in capabilities:
            granted[key] = True
            topics.append((method, None))
    for key, kind in service.core.filters.items():
        if wanted.get(key):
            granted[key] = list(await kind.allowed(request, wanted[key]))
            topics += [(kind.method, subject) for subject in granted[key]]
    if len(service.listeners) >= service.limits.max_listeners:
        raise OverloadedError("Too many listeners (Limits.max_listeners)")
    tag = {"_meta": {SUBSCRIPTION_KEY: request.id}}
    request.listener = listener = Listener(service.listeners, request.channel.abandon)
    service.listeners.requests.add(listener)
    try:
        listener.watch(topics)
        await request.notify("notifications/subscriptions/acknowledged", {**tag, "notifications": granted})
        await listener.pump(lambda method, params: request.notify(method, {**params, **tag}))
    finally:
        listener.close()
    return tag
