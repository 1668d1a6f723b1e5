"""A server at work on one event loop: it admits messages, and turns each request into its response."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import anyio
import anyio.lowlevel
from pydantic_core import ValidationError

from mcploom import jsonrpc, tracing
from mcploom.concurrency import Background, Signal, current_loop, logger
from mcploom.errors import (
    InternalError,
    InvalidParamsError,
    InvalidRequestError,
    InvalidValueError,
    LimitError,
    MethodNotFoundError,
    OverloadedError,
    ProtocolError,
    UnsupportedProtocolVersionError,
)
from mcploom.jsonrpc import RequestId, Wire
from mcploom.protocol import SERVER_INFO_KEY, VERSION_KEY
from mcploom.server.changes import Listeners
from mcploom.server.core import Core
from mcploom.server.failures import explain, is_cancellation, unusable_result
from mcploom.server.features.catalog import Page
from mcploom.server.handshake import Session
from mcploom.server.lifespans import Lifespans
from mcploom.server.ratelimit import Allowances
from mcploom.server.request import Channel, Request
from mcploom.server.rounds import Rounds
from mcploom.server.tasks.tasks import Tasks
from mcploom.server.threads import Threads
from mcploom_protocol.table import Revision

if TYPE_CHECKING:
    from mcploom.server.workers.cluster import Cluster

Outcome = tuple[bytes | None, ProtocolError | None]
"""The response, which a notification or a cancelled request lacks, and the error that it holds."""


class Service:
    """Transports share it, and it closes when the last of them releases it."""

    def __init__(self, core: Core, on_close: Callable[[], object]) -> None:
        self.core = core
        self.limits = core.limits
        self.background = Background()
        self.lifespans = Lifespans()
        self.threads = Threads(core.limits, self._wake)
        self.listeners = Listeners(core.limits)
        self.rounds = Rounds(self)
        self.on_close = [on_close]
        self.cluster: Cluster | None = None
        self._joining = anyio.Lock()
        self._allowances = Allowances(core.rate_limit) if core.rate_limit else None
        self._unsendable: tuple[type[Exception], ...] = (InvalidValueError, LimitError)
        self._unsendable += core.protocol.projection_errors
        self._users = 0
        self._in_flight = 0
        self._idle = Signal()
        self._inbox: deque[Callable[[], object]] = deque()
        self._posted = Signal()
        self._thread = threading.get_ident()
        loop = current_loop()
        self._call_soon_threadsafe = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon
        core.observers.append(self._observe)
        self.background.spawn(self._run_inbox)

    async def acquire(self) -> None:
        self._users += 1
        try:
            if self.core.redis is not None:
                await self._join_cluster(self.core.redis)
            for core in self.core.family():
                await self.lifespans.start(core)
        except BaseException:
            await self.release()
            raise

    async def _join_cluster(self, url: str) -> None:
        from mcploom.server.workers.cluster import Cluster

        async with self._joining:
            if self.cluster is None:
                cluster = Cluster(self, url)
                await cluster.open()
                self.cluster = cluster

    @cached_property
    def tasks(self) -> Tasks:
        return Tasks(self)

    def held_here(self, handle: str) -> str:
        """Marks a session id or a request state as this worker's, so that the others send it here."""
        return handle if self.cluster is None else f"{self.cluster.bus.worker}.{handle}"

    def without_holder(self, handle: str) -> str:
        return handle if self.cluster is None else handle.rpartition(".")[2]

    async def release(self) -> None:
        self._users -= 1
        if self._users == 0:
            self._deregister()
            with anyio.CancelScope(shield=True):
                await self.drain()
                if "tasks" in vars(self):
                    await self.tasks.aclose()
                await self.background.aclose()
                await self.lifespans.aclose()
                if self.cluster is not None:
                    await self.cluster.aclose()

    async def drain(self) -> None:
        """Ends the subscriptions, and gives the calls in flight their grace."""
        self.listeners.close()
        with anyio.move_on_after(self.limits.shutdown_grace):
            while self._in_flight:
                await self._idle.wait()

    async def _run_inbox(self) -> None:
        try:
            while True:
                while self._inbox:
                    try:
                        self._inbox.popleft()()
                    except Exception:
                        logger.exception("A message from another thread could not be handled")
                await self._posted.wait()
        finally:
            # An ASGI server that runs no lifespan never releases us. It just ends the loop.
            self.threads.close()
            self._deregister()

    def _deregister(self) -> None:
        if self._observe in self.core.observers:
            self.core.observers.remove(self._observe)
        while self.on_close:
            self.on_close.pop()()

    def _observe(self, method: str, params: Wire) -> None:
        if threading.get_ident() == self._thread:
            self.announce(method, params)
        else:
            self.call_soon(self.announce, method, params)

    def announce(self, method: str, params: Wire) -> None:
        self.listeners.deliver(method, params)
        if self.cluster is not None:
            self.cluster.announce(method, params)

    def call_soon(self, function: Callable[..., object], *args: Any) -> None:
        """From any thread, has `function` called in a task. Does nothing once the loop has ended."""
        self._inbox.append(partial(function, *args))
        self._wake(self._posted.notify)

    def _wake(self, callback: Callable[..., object], *args: object) -> None:
        with suppress(RuntimeError):
            self._call_soon_threadsafe(callback, *args)

    def admit(self, message: Wire, channel: Channel, session: Session | None = None) -> Request:
        """Finds the revision and the route, and checks the params. Raises `ProtocolError`."""
        name, params = message["method"], message.get("params")
        params = {} if params is None else params
        if type(params) is not dict or type(params.get("_meta", params)) is not dict:
            raise InvalidParamsError("params, and _meta within them, must be objects")
        if session is None:
            revision = self._stated_revision(params.get("_meta") or {}, "id" in message)
        else:
            revision, params = session.revision, session.with_metadata(params)
        route = self.core.routes.get(name)
        if route is None or not self._has(revision, name, route.extension):
            raise MethodNotFoundError(f"Method not found: {name[:100]}")
        if route.method is not None and route.method.is_request != ("id" in message):
            raise InvalidRequestError(f"{name} must have {'an' if route.method.is_request else 'no'} id")
        request = Request(self, message, params, revision, route, channel)
        request.session = session
        try:
            if route.method is not None:
                request.parsed = route.method.parse_params(params)
        except ValidationError as error:
            raise InvalidParamsError(f"Invalid params: {jsonrpc.describe(error)}") from None
        return request

    def _has(self, revision: Revision, name: str, extension: str | None) -> bool:
        if (method := revision.methods.get(name)) is not None:
            return "client" in method.senders and extension is None
        return extension is not None or name not in self.core.protocol.methods

    def _stated_revision(self, meta: Wire, is_request: bool) -> Revision:
        stated = meta.get(VERSION_KEY)
        if not is_request:
            stated = stated or self.core.revisions[-1]
        if type(stated) is not str:
            raise InvalidParamsError(f"A request needs {VERSION_KEY} in _meta, or an initialize before it")
        revision = self.core.revision(stated)
        if revision is None or revision.handshake:
            raise self.unsupported(stated)
        for key in revision.required_meta if is_request else ():
            if meta.get(key) is None:
                raise InvalidParamsError(f"A request needs {key} in _meta")
        return revision

    def unsupported(self, requested: str) -> ProtocolError:
        names = self.core.revisions[::-1]
        hint = " without initialize" if requested in names else f". This server has {', '.join(names)}"
        data = {"supported": list(names), "requested": requested}
        return UnsupportedProtocolVersionError(f"Unsupported protocol version {requested[:40]}{hint}", data)

    async def answer(self, request: Request) -> Outcome:
        """Never raises, unless this task is cancelled."""
        deliveries = self.listeners.deliveries
        result = await (self._traced(request) if tracing.is_on() else self._resolve(request))
        if self.listeners.deliveries != deliveries:
            # Lets a change that this call made reach the client's cache ahead of the response.
            await anyio.lowlevel.checkpoint()
        return self.respond(request, result)

    async def _traced(self, request: Request) -> Wire | ProtocolError:
        subject = request.name, request.params, request.id, request.revision.name
        with tracing.span("server", *subject, request.channel.network()) as span:
            span.record(result := await self._resolve(request))
            return result

    async def _resolve(self, request: Request) -> Wire | ProtocolError:
        self._in_flight += 1
        try:
            self._check_load(request)
            return await (request.session or self.rounds).resolve(request)
        except BaseException as error:
            if is_cancellation(error):
                request.cancel()
                raise
            return explain(request, error)
        finally:
            self._in_flight -= 1
            self._idle.notify()

    def _check_load(self, request: Request) -> None:
        if self._in_flight - len(self.listeners) > self.limits.max_in_flight:
            raise OverloadedError("Too many calls are in flight (Limits.max_in_flight)")
        if self._allowances is not None and request.name not in ("ping", "initialize", "server/discover"):
            self._allowances.spend(request.channel.owner or request.channel.address or "")

    def respond(self, request: Request, result: Wire | ProtocolError) -> Outcome:
        if request.id is None:
            return None, None
        if not isinstance(result, dict):
            return self.refusal(request.id, result)
        try:
            return self._encode_response(request.id, request, result), None
        except Exception as error:
            failure = unusable_result(error) if isinstance(error, self._unsendable) else error
            if result.get("isError"):
                return self.refusal(request.id, InternalError("The tool's error cannot be sent"))
            return self.respond(request, explain(request, failure))

    def _encode_response(self, id: RequestId, request: Request, result: Wire) -> bytes:
        if request.personal and result.get("cacheScope") == "public":
            result = {**result, "cacheScope": "private"}
        if type(result) is not Page:
            return jsonrpc.encode(jsonrpc.response(id, self._project(request, result)), self.limits)
        if (name := request.revision.name) not in result.encoded:
            result.encoded[name] = jsonrpc.dump(self._project(request, result))
        return jsonrpc.within_size(jsonrpc.spliced_response(id, result.encoded[name]), self.limits)

    def _project(self, request: Request, result: Wire) -> Wire:
        if not request.revision.handshake:
            result = {**result, "_meta": {SERVER_INFO_KEY: self.core.info, **result.get("_meta", {})}}
        return request.revision.project_result(request.name, result)

    def refusal(self, id: RequestId | None, error: ProtocolError) -> tuple[bytes, ProtocolError]:
        try:
            return jsonrpc.encode(jsonrpc.error_response(id, error), self.limits), error
        except Exception:
            logger.exception("An error cannot be sent")
            error = InternalError("The error cannot be sent. The server's log says why")
            return jsonrpc.dump(jsonrpc.error_response(id, error)), error

    def stopping(self, id: RequestId | None) -> tuple[bytes, ProtocolError]:
        """The response to a call that outlasts the grace."""
        return self.refusal(id, InternalError("The server is stopping (Limits.shutdown_grace)"))

    def encode(self, revision: Revision, method: str, params: Wire, id: RequestId | None = None) -> bytes:
        """A notification or, with an id, a request."""
        message = jsonrpc.request(id, method, revision.project_params(method, params))
        return jsonrpc.encode(message, self.limits)
