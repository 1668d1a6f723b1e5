"""One request on its way through the server."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import anyio

from mcploom.errors import InsufficientScopeError, MissingRequiredClientCapabilityError, ProtocolError
from mcploom.jsonrpc import RequestId, Wire
from mcploom.principal import Principal
from mcploom.protocol import CAPABILITIES_KEY
from mcploom_protocol.table import Method, Revision

if TYPE_CHECKING:
    from mcploom.server.changes import Listener
    from mcploom.server.handshake import Session
    from mcploom.server.service import Service

Handler: TypeAlias = Callable[["Request"], Awaitable[Wire]]
Asker: TypeAlias = Callable[["Request", Wire], Awaitable[Wire]]
"""Puts one input request to the client, in whichever way this call can, and returns the response."""

INPUT_REQUIRED = "input_required"


class Channel:
    """Where a request came from, and where its messages go. Each transport has its own."""

    principal: Principal | None = None
    headers: Mapping[bytes, bytes] | None = None
    address: str | None = None

    @property
    def owner(self) -> str:
        """Whom the state that a request makes belongs to."""
        return self.principal.key if self.principal else ""

    def network(self) -> Mapping[str, str]:
        """For a span."""
        if self.headers is None:
            return {"network.transport": "pipe"}
        known = {"client.address": self.address} if self.address else {}
        return {"network.transport": "tcp", "network.protocol.name": "http", **known}

    async def send(self, data: bytes) -> None:
        """Sends a message ahead of the response. It is dropped if the peer has gone."""

    async def finish(self, data: bytes | None, error: ProtocolError | None = None) -> None:
        """Sends the response, which a cancelled request does not have."""
        if data is not None:
            await self.send(data)

    async def interrupt(self) -> None:
        """Ends the connection and not the request, where the client can come back for the rest."""

    def abandon(self) -> None:
        """Gives up on a peer that does not read, where that harms no other request."""


@dataclass(frozen=True, slots=True)
class Route:
    handle: Handler
    method: Method | None
    """None for a custom method, which no schema describes."""
    may_ask: Callable[["Request"], bool] = lambda request: True
    """Whether the handler has a `Context`, and so may have to be parked."""
    extension: str | None = None
    is_default: bool = False
    """Every server has it. It advertises nothing, and an author may replace it."""
    is_feature: bool = False
    """It serves what decorators registered."""


class Request:
    # Most requests never set these, and class attributes cost them nothing.
    session: "Session | None" = None
    source = b""
    """The message as it came. Handlers may change `params`, but not this."""
    scope: anyio.CancelScope | None = None
    deadline: anyio.CancelScope | None = None
    listener: "Listener | None" = None
    ask: Asker | None = None
    open_questions = 0
    time_left = 0.0
    """Of `deadline`, while a question is open."""
    scopes: tuple[str, ...] = ()
    """Those that it has needed so far, which whoever carries it on must have too."""
    answers: Mapping[str, Wire] = {}
    """The responses to `Ask` parameters from earlier rounds."""
    progress = float("-inf")
    on_progress: Callable[[str], None] | None = None
    personal = False
    """Whether the result may differ between callers, which forbids a public cache scope."""
    cancelled = False
    silent = False
    """Whether nothing may be sent for it at present."""

    def __init__(
        self,
        service: "Service",
        message: Wire,
        params: Wire,
        revision: Revision,
        route: Route,
        channel: Channel,
    ) -> None:
        self.service = service
        self.id: RequestId | None = message.get("id")
        self.name: str = message["method"]
        self.params = params
        self.meta: Wire = params.get("_meta") or {}
        self.revision = revision
        self.route = route
        self.channel = channel
        self.parsed: Any = None

    @property
    def typed_params(self) -> Any:
        """The params as a generated model, or as they are for a custom method."""
        if self.parsed is None:
            self.parsed = self.route.method.parse_params(self.params) if self.route.method else self.params
        return self.parsed

    def replace_params(self, changes: Wire) -> None:
        """None removes a key."""
        merged = {**self.params, **changes}
        self.params = {key: value for key, value in merged.items() if value is not None or key not in changes}
        self.parsed = None

    @property
    def capabilities(self) -> Wire:
        return self.meta.get(CAPABILITIES_KEY) or {}

    def supports(self, path: Sequence[str]) -> bool:
        declared: Any = self.capabilities
        for key in path:
            declared = declared.get(key) if isinstance(declared, dict) else None
        return declared is not None and declared is not False

    def require_capability(self, path: Sequence[str]) -> None:
        if not self.supports(path):
            raise missing_capability(path)

    def require_scopes(self, scopes: Sequence[str]) -> None:
        """Scopes belong to tokens, so a caller on stdio or in this process needs none."""
        self.personal = True
        self.scopes = tuple(dict.fromkeys((*self.scopes, *scopes)))
        principal = self.channel.principal
        if self.channel.headers is not None and not (principal and principal.scopes.issuperset(scopes)):
            raise InsufficientScopeError(scopes)

    def encode(self, method: str, params: Wire, id: RequestId | None = None) -> bytes:
        return self.service.encode(self.revision, method, params, id)

    async def notify(self, method: str, params: Wire) -> None:
        if not self.silent:
            await self.channel.send(self.encode(method, params))

    def cancel(self) -> None:
        self.cancelled = self.silent = True
        if self.scope is not None:
            self.scope.cancel()


def missing_capability(path: Sequence[str], remark: str = "") -> ProtocolError:
    needed: Wire = {}
    for key in reversed(path):
        needed = {key: needed}
    message = f"This needs the client capability {'.'.join(path)}{remark}"
    return MissingRequiredClientCapabilityError(message, {"requiredCapabilities": needed})


def prepare_question(request: Request, question: Wire) -> Wire:
    """An input request as this client's revision has it. Raises if the client cannot answer it."""
    name, params = question["method"], question.get("params") or {}
    path = request.service.core.protocol.methods[name].capability
    if params.get("mode") == "url":
        path = (*path, "url")
    elif "tools" in params or "toolChoice" in params:
        path = (*path, "tools")
    elif "requestedSchema" in params and request.supports((*path, "url")):
        # An elicitation capability that names no mode stands for forms.
        path = (*path, "form")
    if name not in request.revision.methods:
        raise missing_capability(path, f", which revision {request.revision.name} does not have")
    request.require_capability(path)
    return {"method": name, "params": request.revision.project_params(name, params)}
