"""Streamable HTTP, and the HTTP+SSE transport that came before it."""

import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, nullcontext, suppress
from typing import Any

import anyio
import httpx

from mcploom import headers as names
from mcploom.client.backoff import Backoff
from mcploom.client.call import Call, Pause
from mcploom.client.connection import Connection, Exchange
from mcploom.client.transports.base import Transport
from mcploom.client.transports.endpoint import Endpoint, label, origin
from mcploom.client.transports.events import Event, EventParser
from mcploom.concurrency import Background
from mcploom.errors import HTTPStatusError, InvalidResponseError, MCPError, TransportError

logger = logging.getLogger("mcploom.client")

_EVENTS = "text/event-stream"
_POST = {"accept": f"application/json, {_EVENTS}", "content-type": "application/json"}
_MAX_OPEN_REQUESTS = 512
_DEFAULT_RETRY = 0.25
# In units of `Limits.keep_alive`.
_FIRST_PATIENCE, _MOST_PATIENCE = 4, 64


def _is_stream(response: httpx.Response) -> bool:
    return bool(response.headers.get("content-type", "").lower().startswith(_EVENTS))


class _HTTPTransport(Transport):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._tasks = Background()
        url = endpoint.url
        self.network = {
            "network.transport": "tcp",
            "network.protocol.name": "http",
            "server.address": url.host,
            "server.port": url.port or (443 if url.scheme == "https" else 80),
        }

    async def _get_stream(self, headers: Mapping[str, str], pause: Pause = nullcontext) -> httpx.Response:
        response = await self._endpoint.send("GET", {"accept": _EVENTS, **headers}, pause=pause)
        if response.is_success and _is_stream(response):
            return response
        async with aclosing(response):
            raise (await self._endpoint.refusal(response))[0]

    async def _events(
        self, response: httpx.Response, parser: EventParser, source: AsyncGenerator[bytes] | None = None
    ) -> AsyncGenerator[Event]:
        """The stream's events. One that breaks just ends: either way, the reader did not get all."""
        parser.restart()
        try:
            async with aclosing(response), aclosing(source or self._endpoint.chunks(response)) as chunks:
                async for chunk in chunks:
                    for event in parser.feed(chunk):
                        yield event
        except TransportError as error:
            logger.debug("An event stream broke: %s", error)

    async def _pass_on(self, events: AsyncGenerator[Event]) -> None:
        async with aclosing(events):
            async for event in events:
                if event.kind == b"message":
                    self.receiver.receive(event.data)

    async def _refuse(self, response: httpx.Response, reply: Exchange | None) -> None:
        error, body = await self._endpoint.refusal(response)
        # These speak of the caller, the session or the way to the server, whatever their body says.
        expired = error.status == 404 and self.session_id is not None
        if reply is None or expired or error.status in (401, 403, 407, 502, 504):
            raise error
        reply.refuse(error, body)

    async def aclose(self) -> None:
        await self._tasks.aclose()


class StreamableTransport(_HTTPTransport):
    per_request = True

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._watching: anyio.Event | None = None
        # A burst that queued in the pool would hold idle connections until the server dropped them.
        self._turns = anyio.Semaphore(_MAX_OPEN_REQUESTS, fast_acquire=True)
        self._patience = _FIRST_PATIENCE

    def _session_headers(self, parser: EventParser | None = None) -> dict[str, Any]:
        last_event = parser.last_id if parser else None
        found = {names.SESSION: self.session_id, names.VERSION: self.version, "last-event-id": last_event}
        return {name: value for name, value in found.items() if value}

    async def send(self, data: bytes, headers: Mapping[str, str], reply: Exchange | None) -> None:
        # Answers never wait for a turn: the open requests may all be waiting for them.
        async with self._turns if reply else nullcontext():
            await self._post(data, headers, reply)

    async def _post(self, data: bytes, headers: Mapping[str, str], reply: Exchange | None) -> None:
        headers = {**_POST, **headers, **self._session_headers()} if self.stateful else {**_POST, **headers}
        response = await self._endpoint.send(
            "POST", headers, data, reply.call.pause if reply else nullcontext
        )
        try:
            if not response.is_success:
                return await self._refuse(response, reply)
            if self.stateful and self.version is None:
                if not (session_id := response.headers.get(names.SESSION, "")).isascii():
                    raise InvalidResponseError(f"{label(response.url)} sent a session id that is not ASCII")
                self.session_id = session_id or None
            if _is_stream(response):
                if reply is not None:
                    await self._read_stream(response, reply)
                return None
            body = await self._endpoint.read(response)
        finally:
            await response.aclose()
        if reply is not None and body:
            await reply.feed(body)
        if reply is not None and not reply.done:
            raise InvalidResponseError(
                f"{label(response.url)} sent HTTP {response.status_code} with no answer to the request: "
                f"{body[:100]!r}"
            )
        return None

    async def _read_stream(self, response: httpx.Response, reply: Exchange) -> None:
        parser = EventParser(self._endpoint.limits)
        while True:
            # A call has its deadline, and a subscription none.
            source = self._until_silent(response, parser) if reply.on_notification else None
            async with aclosing(self._events(response, parser, source)) as events:
                async for event in events:
                    if event.kind == b"message":
                        await reply.feed(event.data)
                    if reply.done:
                        # A stream that is read to its end leaves its connection fit for the next request.
                        with anyio.move_on_after(0.025), suppress(MCPError):
                            await anext(events, None)
                        return
            failure = f"The connection to {label(response.url)} ended before the answer came"
            if not (self.stateful and parser.last_id):
                raise TransportError(failure)
            await anyio.sleep(_DEFAULT_RETRY if parser.retry is None else parser.retry)
            try:
                response = await self._get_stream(self._session_headers(parser), reply.call.pause)
            except TransportError as error:
                # Never an HTTPStatusError, which would say that the request itself was turned away.
                raise TransportError(f"{failure}, and could not be resumed: {error}") from error

    async def _until_silent(self, response: httpx.Response, parser: EventParser) -> AsyncGenerator[bytes]:
        """Ends a stream that is silent for too long: a router may have dropped it without a word."""
        async with aclosing(self._endpoint.chunks(response)) as chunks:
            while True:
                with anyio.move_on_after(self._patience * self._endpoint.limits.keep_alive) as silence:
                    chunk = await anext(chunks, None)
                if silence.cancelled_caught or chunk is None:
                    break
                yield chunk
        # With no keep-alive comments, silence proves little, so the next stream gets longer.
        if silence.cancelled_caught and parser.comments < 2:
            self._patience = min(2 * self._patience, _MOST_PATIENCE)

    async def watch(self, patience: float) -> None:
        if self._watching is None:
            self._watching = anyio.Event()
            self._tasks.spawn(self._watch, self._watching)
        # Some servers hold back their headers until they have an event.
        with anyio.move_on_after(patience):
            await self._watching.wait()

    async def _watch(self, settled: anyio.Event) -> None:
        """Keeps the GET stream open for as long as the session lasts, if the server offers one."""
        parser, backoff, offered = EventParser(self._endpoint.limits), Backoff(), False
        while True:
            await backoff.wait()
            try:
                with Call("GET", _MOST_PATIENCE * self._endpoint.limits.keep_alive):
                    response = await self._get_stream(self._session_headers(parser))
                if settled.is_set():
                    self.receiver.gap()
                offered = True
                settled.set()
                await self._pass_on(self._events(response, parser, self._until_silent(response, parser)))
            except HTTPStatusError as error:
                if error.status < 500 and error.status not in (408, 409, 429):
                    settled.set()
                    if not offered:
                        return None
                    if not parser.last_id:
                        return self.receiver.lose(error)
                    # It may be only our place in the stream that the server has forgotten.
                    parser.last_id = b""
            except MCPError as error:
                logger.debug("The server's event stream is out of reach: %s", error)
            settled.set()
            await anyio.sleep(parser.retry or 0)

    async def aclose(self) -> None:
        await super().aclose()
        if self.session_id is not None:
            with anyio.move_on_after(1), suppress(MCPError):
                await (await self._endpoint.send("DELETE", self._session_headers())).aclose()


class EventSourceTransport(_HTTPTransport):
    """HTTP+SSE: one GET stream carries all that the server says, starting with the URL to POST to."""

    dies_unnoticed = True

    async def open(self, receiver: Connection, pause: Pause) -> None:
        self.receiver = receiver
        response = await self._get_stream({}, pause)
        events = self._events(response, EventParser(self._endpoint.limits))
        try:
            self._post_url = self._read_address(response.url, await anext(events, None))
        except BaseException:
            await events.aclose()
            raise
        self._tasks.spawn(self._read, events)

    def _read_address(self, base: httpx.URL, event: Event | None) -> httpx.URL:
        if event is None or event.kind != b"endpoint":
            raise TransportError(f"The event stream of {label(base)} does not start with an endpoint")
        try:
            url = base.join(event.data.decode().strip())
        except (ValueError, httpx.InvalidURL):
            raise InvalidResponseError(f"{label(base)} names an endpoint that is not a URL") from None
        if origin(url) != origin(base):
            raise InvalidResponseError(f"{label(base)} names an endpoint at another origin: {label(url)}")
        return url

    async def _read(self, events: AsyncGenerator[Event]) -> None:
        try:
            await self._pass_on(events)
            raise TransportError(f"{label(self._endpoint.url)} ended its event stream")
        except MCPError as error:
            self.receiver.lose(error)

    async def send(self, data: bytes, headers: Mapping[str, str], reply: Exchange | None) -> None:
        pause = reply.call.pause if reply else nullcontext
        async with aclosing(
            await self._endpoint.send("POST", _POST, data, pause, self._post_url)
        ) as response:
            if response.is_success:
                await self._endpoint.read(response)
            else:
                await self._refuse(response, reply)
