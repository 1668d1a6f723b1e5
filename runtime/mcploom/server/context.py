"""What a handler can know about its request, and do while it runs."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, cast, overload

import anyio
from pydantic_core import ValidationError, to_jsonable_python
from typing_extensions import TypeVar

from mcploom import types
from mcploom.errors import InvalidParamsError, InvalidValueError, MCPError
from mcploom.jsonrpc import RequestId, Wire, describe
from mcploom.principal import Principal
from mcploom.protocol import LOG_LEVEL_KEY
from mcploom.server.forms import ELICIT, Accepted, Declined, form_of
from mcploom.server.request import Request, prepare_question
from mcploom.server.threads import wait_for

if TYPE_CHECKING:
    from mcploom.server.core import Core
    from mcploom_protocol.server import ServerStubs

T = TypeVar("T")
Lifespan = TypeVar("Lifespan", covariant=True, default=Any)

CallNext: TypeAlias = Callable[["Context[Any]"], Awaitable[Any]]
"""The rest of the chain, as a middleware receives it."""


class Context(Generic[Lifespan]):
    """Annotate a parameter with it. `Context[T]` types `lifespan`."""

    __slots__ = ("_core", "_request")

    def __init__(self, request: Request, core: Core) -> None:
        self._request = request
        self._core = core

    @property
    def lifespan(self) -> Lifespan:
        """What the server's lifespan yielded."""
        return cast(Lifespan, self._request.service.lifespans.value_of(self._core))

    @property
    def method(self) -> str:
        return self._request.name

    @property
    def params(self) -> Any:
        """The request's params as a generated model. Middleware may change them."""
        return self._request.typed_params

    @property
    def request_id(self) -> RequestId | None:
        return self._request.id

    @property
    def meta(self) -> Mapping[str, Any]:
        """The request's `_meta`, as on the wire."""
        return self._request.meta

    @property
    def revision(self) -> str:
        return self._request.revision.name

    @property
    def client_capabilities(self) -> types.ClientCapabilities:
        return self._typed_meta().client_capabilities or self._core.protocol.types.ClientCapabilities()

    @property
    def client_info(self) -> types.Implementation | None:
        return self._typed_meta().client_info

    def _typed_meta(self) -> types.RequestMetaObject:
        self._request.personal = True
        meta: types.RequestMetaObject = self._core.protocol.types.RequestMetaObject.from_wire(
            self._request.meta
        )
        return meta

    @property
    def principal(self) -> Principal | None:
        """Whose token this request carried. Reading it makes the result private to caches."""
        self._request.personal = True
        return self._request.channel.principal

    @property
    def headers(self) -> Mapping[str, str]:
        """The HTTP headers, by lower-case name. Reading them makes the result private to caches."""
        self._request.personal = True
        raw = self._request.channel.headers or {}
        return {name.decode("latin-1"): value.decode("latin-1") for name, value in raw.items()}

    @property
    def cancelled(self) -> bool:
        """For plain functions, whose threads cannot be interrupted. An async handler is."""
        return self._request.cancelled

    @property
    def input_responses(self) -> Mapping[str, Any]:
        """The client's responses, as models, after the handler returned an `InputRequiredResult`."""
        return getattr(self._request.typed_params, "input_responses", None) or {}

    @property
    def request_state(self) -> str | None:
        """The `request_state` of that result. It travelled sealed, so it can be trusted."""
        return self._request.params.get("requestState")

    def require_scopes(self, *scopes: str) -> None:
        """Like `scopes=`, for what depends on the arguments."""
        self._request.require_scopes(scopes)

    def require_capability(self, *path: str) -> None:
        """Fails the call with the specified error unless the client declared, say, `"sampling"`."""
        self._request.require_capability(path)

    def wait(self, awaitable: Awaitable[T]) -> T:
        """Lets a plain function use the async methods, as in `ctx.wait(ctx.report_progress(1))`."""
        return cast(T, wait_for(awaitable))

    async def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """Sent if the caller asked for progress, and `progress` is more than the last time."""
        request = self._request
        if request.on_progress is not None:
            request.on_progress(message or f"{progress:g}" + (f" of {total:g}" if total else ""))
        elif (token := request.meta.get("progressToken")) is not None and progress > request.progress:
            request.progress = progress
            params = {"progressToken": token, "progress": progress, "total": total, "message": message}
            await request.notify("notifications/progress", {k: v for k, v in params.items() if v is not None})

    async def log(self, level: types.LoggingLevel, data: Any, *, logger: str | None = None) -> None:
        """Sent if the caller asked for messages of this level."""
        severities = self._core.severities
        if level not in severities:
            raise InvalidValueError(f"{level!r} is not one of the log levels {', '.join(severities)}")
        if severities[level] >= severities.get(self._request.meta.get(LOG_LEVEL_KEY, ""), math.inf):
            params = {"level": level, "data": to_jsonable_python(data, fallback=str)}
            await self._request.notify(
                "notifications/message", params | ({"logger": logger} if logger else {})
            )

    async def debug(self, data: Any) -> None:
        await self.log("debug", data)

    async def info(self, data: Any) -> None:
        await self.log("info", data)

    async def warning(self, data: Any) -> None:
        await self.log("warning", data)

    async def error(self, data: Any) -> None:
        await self.log("error", data)

    async def notify(self, method: str, params: Mapping[str, Any] | None = None) -> None:
        """Sends any notification that belongs to this request."""
        await self._request.notify(method, self._core.to_wire(params or {}))

    async def close_stream(self) -> None:
        """Frees the HTTP connection of a client that can resume. The call goes on either way."""
        await self._request.channel.interrupt()

    @overload
    async def elicit(self, message: str, schema: None = None) -> Accepted[None] | Declined: ...
    @overload
    async def elicit(self, message: str, schema: type[T]) -> Accepted[T] | Declined: ...
    @overload
    async def elicit(self, message: str, schema: Any) -> Accepted[Any] | Declined: ...
    async def elicit(self, message: str, schema: Any = None) -> Accepted[Any] | Declined:
        """Asks the user to fill in a model, one simple type or a JSON Schema, or merely to agree."""
        form = form_of(schema)
        return form.read(await self._ask(form.question(message)))

    async def elicit_url(self, message: str, url: str) -> Accepted[None] | Declined:
        """Sends the user to a page, for what must not pass through the client, such as a password."""
        params = {"mode": "url", "message": message, "url": url}
        return form_of(None).read(await self._ask({"method": ELICIT, "params": params}))

    async def sample(
        self, messages: str | Sequence[types.SamplingMessage], *, max_tokens: int = 1024, **options: Any
    ) -> types.CreateMessageResult:
        """Has the client's model reply. `options` are the keywords of `ctx.client.create_message`."""
        if isinstance(messages, str):
            own = self._core.protocol.types
            messages = [own.SamplingMessage(role="user", content=own.TextContent(text=messages))]
        return await self.client.create_message(messages=list(messages), max_tokens=max_tokens, **options)

    async def list_roots(self) -> list[types.Root]:
        return (await self.client.list_roots()).roots

    @property
    def client(self) -> ServerStubs:
        """A typed method for everything that a server can send."""
        return self.using(self._core.protocol.module("server").ServerStubs)  # type: ignore[no-any-return]

    def using(self, stubs: type[T]) -> T:
        """An extension's `ServerStubs`, sending as part of this request."""
        return cast(T, self._core.protocol.bind(stubs, self._send))

    async def _send(self, method: Any, params: Wire, options: object) -> Any:
        wire = self._core.to_wire(params)
        if not method.is_request:
            return await self._request.notify(method.name, wire)
        try:
            return method.parse_result(await self._ask({"method": method.name, "params": wire}))
        except ValidationError as error:
            raise InvalidParamsError(f"The answer to {method.name} is not valid: {describe(error)}") from None

    async def _ask(self, question: Wire) -> Wire:
        request = self._request
        request.personal = True
        question = prepare_question(request, question)
        if request.ask is None:
            raise MCPError(f"A handler of {request.name} cannot ask the client for input")
        # The user's time does not count towards a tool's timeout.
        clock = request.deadline or anyio.CancelScope()
        if not request.open_questions:
            request.time_left, clock.deadline = clock.deadline - anyio.current_time(), math.inf
        request.open_questions += 1
        try:
            return await request.ask(request, question)
        finally:
            request.open_questions -= 1
            if not request.open_questions:
                clock.deadline = anyio.current_time() + request.time_left
