"""Messages between the workers of one server, on Redis's publish and subscribe.

Two threads do the I/O. So publishing never blocks, a busy event loop does not make its worker look dead,
and it works the same on asyncio and trio.
"""

import queue
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any

from mcploom.concurrency import logger
from mcploom.errors import DefinitionError

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError:
    raise DefinitionError("redis= needs the redis extra: install mcploom[redis]") from None

LEASE = 5
"""Seconds without a sign of life after which a worker counts as dead."""
EVERYONE = "all"

Report = Callable[[int | None], None]
"""Is told how many workers a message reached, or None if Redis could not be reached."""

_TIMEOUT = 5
_RETRY_PAUSE = 0.25
_MOST_QUEUED = 100_000


class Bus:
    """`on_message` and `on_resume` are called in its own thread."""

    def __init__(
        self,
        url: str,
        server: str,
        on_message: Callable[[bytes], None],
        on_resume: Callable[[], None],
    ) -> None:
        try:
            # One more try replaces a connection from before a restart.
            self.redis: Any = redis.Redis.from_url(
                url, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT, retry=Retry(NoBackoff(), 1)
            )
        except ValueError as error:
            raise DefinitionError(f"redis= (MCPLOOM_REDIS_URL) is not a Redis URL: {error}") from None
        self.worker = secrets.token_hex(8)
        self.resumed = -float("inf")
        """When the subscription was last made again after a loss."""
        # Channels are shared by all of a Redis's databases.
        self._prefix = f"mcploom:{self.redis.get_connection_kwargs().get('db', 0)}:{server}"
        self._on_message = on_message
        self._on_resume = on_resume
        self._outbox: queue.Queue[tuple[str, bytes, Report | None] | None] = queue.Queue(_MOST_QUEUED)
        self._closed = threading.Event()

    def key(self, *parts: str) -> str:
        return ":".join((self._prefix, *parts))

    def open(self) -> None:
        """Blocks until subscribed."""
        try:
            subscription = self._subscribe()
        except redis.RedisError as error:
            raise DefinitionError(f"Cannot use redis= (MCPLOOM_REDIS_URL): {error}") from None
        threading.Thread(
            target=self._receive, args=[subscription], name="mcploom-bus-in", daemon=True
        ).start()
        threading.Thread(target=self._send, name="mcploom-bus-out", daemon=True).start()

    def agree(self, name: str, offer: bytes) -> bytes:
        """The value that the first worker offered. Blocks."""
        self.redis.set(self.key(name), offer, nx=True)
        return bytes(self.redis.get(self.key(name)) or offer)

    def publish(self, worker: str, message: bytes, report: Report | None = None) -> None:
        """Messages go out in order. One without `report` waits until Redis is back."""
        try:
            self._outbox.put_nowait((self.key("to", worker), message, report))
        except queue.Full:
            logger.warning("Dropped a message to other workers: Redis is too far behind")
            if report is not None:
                report(None)

    def _subscribe(self) -> Any:
        self.redis.set(self.key("alive", self.worker), 1, ex=LEASE)
        subscription = self.redis.pubsub()
        subscription.subscribe(self.key("to", EVERYONE), self.key("to", self.worker))
        for _ in range(2):
            subscription.get_message(timeout=_TIMEOUT)
        return subscription

    def _receive(self, subscription: Any) -> None:
        renewed = heard = time.monotonic()
        while not self._closed.is_set():
            try:
                if subscription is None:
                    subscription, heard = self._subscribe(), time.monotonic()
                    self._resume()
                message = subscription.get_message(timeout=0.5)
                now = time.monotonic()
                if message is not None:
                    heard = now
                    if message["type"] == "message":
                        self._on_message(message["data"])
                    elif message["type"] == "subscribe":
                        # The library has reconnected by itself.
                        self._resume()
                if now - heard > 2 * LEASE:
                    raise redis.TimeoutError("the subscription has gone silent")
                if now - renewed > 1 and not self._closed.is_set():
                    renewed = now
                    self.redis.set(self.key("alive", self.worker), 1, ex=LEASE)
                    subscription.ping()
            except redis.RedisError as error:
                if subscription is not None:
                    logger.warning("Lost the connection to Redis, and will keep trying: %s", error)
                    subscription.close()
                subscription = None
                self._closed.wait(_RETRY_PAUSE)
        if subscription is not None:
            subscription.close()

    def _resume(self) -> None:
        self.resumed = time.monotonic()
        self._on_resume()

    def _send(self) -> None:
        waiting: list[tuple[str, bytes, Report | None]] = []
        while not self._closed.is_set():
            try:
                if (next_one := self._outbox.get(timeout=_RETRY_PAUSE if waiting else None)) is None:
                    return
                waiting.append(next_one)
            except queue.Empty:
                pass
            waiting = self._flush(waiting)

    def _flush(
        self, messages: list[tuple[str, bytes, Report | None]]
    ) -> list[tuple[str, bytes, Report | None]]:
        """Returns those to try again."""
        for index, (channel, message, report) in enumerate(messages):
            try:
                reached = self.redis.publish(channel, message)
            except redis.RedisError:
                for *_, failed in messages[index:]:
                    if failed is not None:
                        failed(None)
                return list(dict.fromkeys(each for each in messages[index:] if each[2] is None))[
                    -_MOST_QUEUED:
                ]
            if report is not None:
                report(reached)
        return []

    def close(self) -> None:
        """Blocks for a moment, to let the last messages out."""
        sent = threading.Event()
        self.publish(self.worker, b"", lambda reached: sent.set())
        sent.wait(1)
        self._closed.set()
        if self._outbox.empty():
            self._outbox.put(None)
