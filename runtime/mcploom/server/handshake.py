"""The adapter for the revisions that open with `initialize`.

It turns a connection's state into per-request metadata, input requests into requests from the server,
and subscriptions into their older forms. Nothing behind it knows of connections.
"""

import itertools
from typing import TYPE_CHECKING, Any

import anyio
from pydantic_core import ValidationError

from mcploom import jsonrpc
from mcploom.concurrency import Signal
from mcploom.errors import InvalidParamsError, ToolError
from mcploom.jsonrpc import RequestId, Wire
from mcploom.protocol import (
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    LOG_LEVEL_KEY,
    RESOURCE_UPDATED,
    VERSION_KEY,
)
from mcploom.server.changes import LIST_TOPICS, Listener
from mcploom.server.request import Channel, Request
from mcploom.server.rounds import ask_until_complete

if TYPE_CHECKING:
    from mcploom.server.service import Service

# A client of these revisions has no say in them: we keep both on its behalf.
_OURS = ("inputResponses", "requestState")


class Session:
    def __init__(self, service: "Service", params: Any) -> None:
        """Takes the params of `initialize`. Raises `ProtocolError`."""
        core = service.core
        try:
            core.protocol.methods["initialize"].parse_params(params)
        except ValidationError as error:
            raise InvalidParamsError(f"Invalid params: {jsonrpc.describe(error)}") from None
        offers = map(core.revision, (params["protocolVersion"], *reversed(core.revisions)))
        revision = next((each for each in offers if each and each.handshake), None)
        if revision is None:
            raise service.unsupported(params["protocolVersion"])
        self.revision = revision
        self.listener = Listener(service.listeners, self._abandon_changes)
        self._service = service
        self._meta = {
            VERSION_KEY: revision.name,
            CAPABILITIES_KEY: params["capabilities"],
            CLIENT_INFO_KEY: params["clientInfo"],
            LOG_LEVEL_KEY: "info",
        }
        self._changes = Channel()
        self._ids = itertools.count(1)
        self._responses: dict[RequestId, Wire | None] = {}
        self._responded = Signal()
        self._deaf = False

    def with_metadata(self, params: Wire) -> Wire:
        kept = {key: value for key, value in params.items() if key not in _OURS}
        kept["_meta"] = {**params.get("_meta", {}), **self._meta}
        return kept

    async def resolve(self, request: Request) -> Wire:
        request.ask = self._ask
        if request.name == "resources/subscribe":
            await self._service.core.filters["resourceSubscriptions"].allowed(
                request, [request.params["uri"]]
            )
        result = await ask_until_complete(request, self._service.core.dispatch)
        self._apply(request)
        return result

    def _apply(self, request: Request) -> None:
        match request.name:
            case "initialize":
                self.listener.watch(LIST_TOPICS)
            case "logging/setLevel":
                self._meta[LOG_LEVEL_KEY] = request.params["level"]
            case "resources/subscribe":
                self.listener.watch([(RESOURCE_UPDATED, request.params["uri"])])
            case "resources/unsubscribe":
                self.listener.unwatch([(RESOURCE_UPDATED, request.params["uri"])])

    async def send_changes(self, channel: Channel) -> None:
        """Runs until the session closes."""
        self._changes = channel
        encode = self._service.encode
        await self.listener.pump(lambda method, params: channel.send(encode(self.revision, method, params)))

    def _abandon_changes(self) -> None:
        self._changes.abandon()

    async def _ask(self, request: Request, question: Wire) -> Wire:
        name, id = question["method"], f"server-{next(self._ids)}"
        self._responses[id] = None
        try:
            await request.channel.send(request.encode(name, question["params"], id))
            with anyio.move_on_after(self._service.limits.input_timeout):
                while self._responses[id] is None and not self._deaf:
                    await self._responded.wait()
        finally:
            if (response := self._responses.pop(id)) is None:
                withdrawal = request.encode("notifications/cancelled", {"requestId": id})
                with anyio.move_on_after(0.1, shield=True):
                    await request.channel.send(withdrawal)
        if response is None:
            raise ToolError(f"The client did not answer {name} (Limits.input_timeout)")
        if "error" in response:
            reason = response["error"].get("message") if isinstance(response["error"], dict) else None
            raise ToolError(f"The client refused {name}: {reason}")
        try:
            self._service.core.protocol.methods[name].parse_result(response["result"])
        except ValidationError as error:
            raise InvalidParamsError(
                f"The answer to {name} is not valid: {jsonrpc.describe(error)}"
            ) from None
        result: Wire = response["result"]
        return result

    def receive_response(self, message: Wire) -> None:
        if (id := jsonrpc.id_of(message)) in self._responses:
            self._responses[id] = message
            self._responded.notify()

    def close(self) -> None:
        """No more is coming from the client."""
        self._deaf = True
        self._responded.notify()
        self.listener.close()
