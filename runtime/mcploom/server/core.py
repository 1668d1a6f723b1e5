"""The stateless core: from a request to its result, through middleware and a table of routes."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ValidationError

from mcploom.errors import DefinitionError, InvalidValueError
from mcploom.jsonrpc import Wire, describe
from mcploom.limits import Limits
from mcploom.protocol import LIST_CHANGES, Protocol
from mcploom.server.changes import Filter, listen
from mcploom.server.context import CallNext, Context
from mcploom.server.ratelimit import RateLimit
from mcploom.server.request import Handler, Request, Route
from mcploom_protocol.table import Revision

Middleware = Callable[[Context[Any], CallNext], Awaitable[Any]]
Observer = Callable[[str, Wire], None]

# Their effect on a connection is the handshake adapter's business.
_ACKNOWLEDGED = ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")


@dataclass(eq=False)
class Core:
    """All that an author has defined. It holds nothing about any caller, and belongs to no event loop."""

    protocol: Protocol
    revisions: tuple[str, ...]
    info: Wire
    instructions: str | None
    hints: Wire
    """The cache hints of lists and of discovery."""
    limits: Limits
    rate_limit: RateLimit | None
    state_key: bytes
    has_stated_key: bool
    redis: str | None
    task_file: Path | None
    lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None
    routes: dict[str, Route] = field(default_factory=dict)
    middleware: list[Middleware] = field(default_factory=list)
    filters: dict[str, Filter] = field(default_factory=dict)
    mounted: list["Core"] = field(default_factory=list)
    observers: list[Observer] = field(default_factory=list)
    """Called with each change notification, from whichever thread made the change."""

    def __post_init__(self) -> None:
        self.route("server/discover", self._describe, is_default=True)
        self.route("initialize", self._describe, is_default=True)
        self.route("subscriptions/listen", listen, is_default=True)
        for name in _ACKNOWLEDGED:
            self.route(name, _acknowledge, is_default=True)

    def route(self, name: str, handle: Handler, **options: Any) -> None:
        self.add_route(name, Route(handle, self.protocol.methods.get(name), **options))

    def add_route(self, name: str, route: Route) -> None:
        if (taken := self.routes.get(name)) and not taken.is_default and taken.handle != route.handle:
            raise DefinitionError(f"{name} already has a handler: use decorators or a skeleton for it")
        self.routes[name] = route

    def revision(self, name: object) -> Revision | None:
        return self.protocol.revision(name) if name in self.revisions else None

    def publish(self, method: str, params: Wire) -> None:
        for observe in tuple(self.observers):
            observe(method, params)

    @cached_property
    def severities(self) -> Mapping[str, int]:
        return {level: rank for rank, level in enumerate(get_args(self.protocol.types.LoggingLevel))}

    def capabilities(self) -> Wire:
        # Any handler may log.
        capabilities: Wire = {"logging": {}}
        for route in tuple(self.routes.values()):
            if route.extension:
                capabilities.setdefault("extensions", {})[route.extension] = {}
            elif route.method and route.method.capability and not route.is_default:
                capabilities.setdefault(route.method.capability[0], {})
        for notification in LIST_CHANGES:
            if (group := notification.split("/")[1]) in capabilities:
                capabilities[group]["listChanged"] = True
        if "resources" in capabilities:
            capabilities["resources"]["subscribe"] = True
        return capabilities

    async def _describe(self, request: Request) -> Wire:
        result: Wire = {"capabilities": self.capabilities()}
        if self.instructions is not None:
            result["instructions"] = self.instructions
        if request.session is not None:
            return {"protocolVersion": request.revision.name, "serverInfo": self.info, **result}
        return {"supportedVersions": list(reversed(self.revisions)), **result, **self.hints}

    def dispatch(self, request: Request) -> Awaitable[Wire]:
        return self._through_middleware(request) if self.middleware else request.route.handle(request)

    async def _through_middleware(self, request: Request) -> Wire:
        """Handlers work on wire dicts. Only middleware pays for models."""
        method = request.route.method

        async def handle(context: Context[Any]) -> Any:
            if request.parsed is not None:
                request.params = self.to_wire(request.parsed)
            result = await request.route.handle(request)
            is_core = method is not None and result.get("resultType") in (None, "complete", "input_required")
            return method.parse_result(result) if method and is_core and method.is_request else result

        chain: CallNext = handle
        for middleware in reversed(self.middleware):
            chain = partial(_call, middleware, chain)
        params = request.params
        try:
            return self.checked(request, await chain(Context(request, self)))
        finally:
            # In another round of input, middleware starts again from what the client sent.
            request.params, request.parsed = params, None

    def checked(self, request: Request, result: Any) -> Wire:
        """The wire form of a result that an author built, once it is known to be this method's."""
        if request.id is None:
            return {}
        wire = self.to_wire({} if result is None else result)
        method = request.route.method
        try:
            if not isinstance(wire, dict):
                raise InvalidValueError(f"The result of {request.name} must be an object")
            if method is not None and wire.get("resultType") in (None, "complete", "input_required"):
                method.parse_result(wire)
        except ValidationError as error:
            raise InvalidValueError(f"The result of {request.name} is invalid: {describe(error)}") from None
        return wire

    def to_wire(self, value: Any) -> Any:
        if isinstance(value, BaseModel):
            to_wire = getattr(value, "to_wire", None)
            return to_wire() if to_wire else value.model_dump(mode="json", by_alias=True)
        if isinstance(value, Mapping):
            return {key: self.to_wire(each) for key, each in value.items()}
        return [self.to_wire(each) for each in value] if isinstance(value, list | tuple) else value

    def family(self) -> Collection["Core"]:
        """This core and every one that is mounted under it."""
        return dict.fromkeys([self, *(core for child in self.mounted for core in child.family())])


async def _acknowledge(request: Request) -> Wire:
    return {}


def _call(middleware: Middleware, call_next: CallNext, context: Context[Any]) -> Awaitable[Any]:
    return middleware(context, call_next)
