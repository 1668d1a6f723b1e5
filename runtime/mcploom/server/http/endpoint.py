"""The MCP endpoint: tells the two eras apart, and serves a request that stands alone."""

from typing import Any

import anyio

from mcploom import headers as names
from mcploom import jsonrpc
from mcploom.errors import (
    HeaderMismatchError,
    MethodNotFoundError,
    MissingRequiredClientCapabilityError,
    ProtocolError,
    UnsupportedProtocolVersionError,
)
from mcploom.jsonrpc import Wire
from mcploom.protocol import VERSION_KEY
from mcploom.server.features.catalog import Catalog
from mcploom.server.http.reply import JSON, ASGIApp, RefusedError, Reply, Watcher
from mcploom.server.http.sessions import SESSION, Sessions
from mcploom.server.request import Request
from mcploom.server.service import Service

_VERSION, _METHOD, _NAME = (each.encode() for each in (names.VERSION, names.METHOD, names.NAME))
_STATUSES = {
    MethodNotFoundError("").code: 404,
    HeaderMismatchError("").code: 400,
    MissingRequiredClientCapabilityError("").code: 400,
    UnsupportedProtocolVersionError("").code: 400,
}


class Endpoint:
    def __init__(self, service: Service, tools: Catalog[Any], app: ASGIApp) -> None:
        """`app` is this endpoint with its auth, for requests that other workers relay."""
        self.service = service
        self._tools = tools
        self._sessions = Sessions(service)
        self._watcher = Watcher(service.background, service.limits.keep_alive)
        self._alone: dict[Reply, Request] = {}
        self._relay = None
        if service.cluster is not None:
            from mcploom.server.workers.relay import Relay

            self._relay = Relay(service, app)

    async def serve(self, reply: Reply) -> None:
        """Raises `RefusedError` only before anything was sent."""
        self._watcher.add(reply)
        try:
            with reply.scope:
                body, message = await self._read(reply)
                stated = _stated_version(message)
                alone = bool(body) and self._stands_alone(message, stated, reply)
                if self._relay and await self._relay.forward(_handle(reply, message, alone), reply, body):
                    return
                if alone:
                    await self._serve_alone(reply, message, stated, body)
                else:
                    await self._sessions.serve(reply, message)
        finally:
            self._watcher.discard(reply)
            reply.ended = True

    async def _read(self, reply: Reply) -> tuple[bytes, Any]:
        """The body and its message. GET and DELETE have neither."""
        if (verb := reply.asgi["method"]) != "POST":
            if verb not in ("GET", "DELETE"):
                raise RefusedError(405, f"{verb} is not allowed here")
            return b"", None
        if reply.headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != JSON:
            raise RefusedError(415, "The Content-Type must be application/json")
        if not (reply.takes_json or reply.takes_stream):
            raise RefusedError(406, "The request must accept application/json and text/event-stream")
        body = await reply.read(self.service.limits)
        try:
            return body, jsonrpc.decode(body, self.service.limits)
        except ProtocolError as error:
            raise RefusedError(400, error) from None

    def _stands_alone(self, message: Any, stated: Any, reply: Reply) -> bool:
        if stated is None and type(message) is dict and message.get("method") == "initialize":
            return False
        if SESSION in reply.headers:
            revision = self.service.core.revision(stated)
            return revision is not None and not revision.handshake
        if stated is not None or type(message) is not dict:
            return True
        revision = self.service.core.revision(reply.headers.get(_VERSION, b"").decode("latin-1"))
        return not revision.handshake if revision else _VERSION in reply.headers

    async def _serve_alone(self, reply: Reply, message: Any, stated: Any, body: bytes) -> None:
        reply.statuses = _STATUSES
        try:
            if jsonrpc.classify(message) != "request":
                await self._notice(reply, message)
                return
            request = self._admit(reply, message, stated)
        except ProtocolError as error:
            raise RefusedError(_STATUSES.get(error.code, 400), error, jsonrpc.id_of(message)) from None
        if request.name == "subscriptions/listen" and not reply.takes_stream:
            raise RefusedError(406, "A listener must accept text/event-stream", request.id)
        request.source = body
        self._alone[reply] = request
        try:
            await reply.finish(*await self.service.answer(request))
        finally:
            del self._alone[reply]

    async def _notice(self, reply: Reply, message: Wire) -> None:
        if "method" not in message:
            raise RefusedError(400, "A response needs the Mcp-Session-Id of the request that it answers")
        if message["method"] in self.service.core.routes:
            await self.service.answer(self.service.admit(message, reply))
        await reply.respond(202)

    def _admit(self, reply: Reply, message: Wire, stated: Any) -> Request:
        headers = reply.headers
        if type(stated) is str:
            _compare(headers, _VERSION, stated)
            _compare(headers, _METHOD, message["method"])
        request = self.service.admit(message, reply)
        method = request.route.method
        if method is not None and method.name_param is not None:
            _compare(headers, _NAME, request.params.get(method.name_param))
        if request.name == "tools/call" and (tool := self._tools.entries.get(request.params["name"])):
            for header, path in tool.mirrors.items():
                _compare(headers, header.encode(), names.value_at(request.params.get("arguments"), path))
        return request

    async def drain(self) -> None:
        """Ends every stream, so that the ASGI server has nothing left to wait for."""
        self.service.listeners.close()
        self.service.background.spawn(self._sessions.aclose)
        await self.service.drain()
        if self._relay is not None:
            await self._relay.drain()
        for reply, request in tuple(self._alone.items()):
            with anyio.move_on_after(0.1):
                await reply.finish(*self.service.stopping(request.id))
            reply.abandon()


def _handle(reply: Reply, message: Any, stands_alone: bool) -> object:
    """What ties a request to state in one worker's memory."""
    if not stands_alone:
        return reply.headers.get(SESSION, b"").decode("latin-1")
    params = message.get("params") if type(message) is dict else None
    return params.get("requestState") if type(params) is dict else None


def _stated_version(message: Any) -> Any:
    try:
        return message["params"]["_meta"][VERSION_KEY]
    except (KeyError, TypeError):
        return None


def _compare(headers: dict[bytes, bytes], name: bytes, value: Any) -> None:
    header = headers.get(name)
    if not (type(value) is str and header == value.encode() and value.isascii() and "=?" not in value):
        names.check_header(name.decode().title(), header, value)
