"""The ASGI app: the guard, then the author's own routes or auth, then the endpoint."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import anyio
import anyio.to_thread

from mcploom import jsonrpc
from mcploom.concurrency import current_loop, logger
from mcploom.errors import DefinitionError, InternalError
from mcploom.server.features.catalog import Catalog
from mcploom.server.features.content import as_data
from mcploom.server.features.entry import check_options
from mcploom.server.http.endpoint import Endpoint
from mcploom.server.http.guard import Guard, HTTPOptions, answer_preflight
from mcploom.server.http.reply import JSON, Receive, RefusedError, Reply, Scope, Send, refuse, respond
from mcploom.server.service import Service


class App:
    def __init__(
        self,
        acquire: Callable[[], Awaitable[Service]],
        tools: Catalog[Any],
        auth: Any,
        routes: Mapping[str, Callable[[], Any]],
        options: HTTPOptions,
    ) -> None:
        check_options(options, HTTPOptions)
        self.path = "/" + options.get("path", "/mcp").strip("/")
        self.guard = Guard(options, auth)
        self._acquire = acquire
        self._tools = tools
        self._routes = routes
        self._protected = self._serve if auth is None else auth.protect(self._serve, self.path)
        # Tests and threads may run one app on several event loops.
        self._endpoints: dict[object, Endpoint] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif self._routes and (route := self._routes.get(_own_path(scope))) and scope["method"] == "GET":
            await _answer_route(route, send)
        else:
            headers = scope["mcploom.headers"] = _headers(scope)
            try:
                self.guard.check(scope, headers)
                if b"origin" in headers:
                    send = self.guard.shared_with_page(send, headers[b"origin"])
                    if scope["method"] == "OPTIONS":
                        await answer_preflight(send, headers)
                        return
                await self._protected(scope, receive, send)
            except RefusedError as refused:
                await refuse(send, refused)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _own_path(scope) != self.path.rstrip("/"):
            raise RefusedError(404, f"Nothing is served here. The endpoint is {self.path}")
        try:
            endpoint = self._endpoints.get(current_loop()) or await self._open()
        except Exception:
            logger.exception("The server's lifespan failed")
            raise RefusedError(503, InternalError("The server could not start. Its log says why")) from None
        await endpoint.serve(Reply(scope, receive, send, scope["mcploom.headers"]))

    async def _open(self) -> Endpoint:
        service, loop = await self._acquire(), current_loop()
        if loop in self._endpoints:
            await service.release()
        else:
            self._endpoints[loop] = Endpoint(service, self._tools, self._protected)
            service.on_close.append(partial(self._endpoints.pop, loop, None))
        return self._endpoints[loop]

    async def drain(self) -> None:
        """Ends subscriptions, and calls that outlast the grace. ASGI itself tells an app too late."""
        if endpoint := self._endpoints.get(current_loop()):
            await endpoint.drain()

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            endpoint = await self._open()
        except (Exception, SystemExit) as error:
            if not isinstance(error, DefinitionError | SystemExit):
                logger.exception("The server's lifespan failed")
            await send({"type": "lifespan.startup.failed", "message": f"The server cannot start: {error}"})
            return
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.drain()
        self._endpoints.pop(current_loop(), None)
        await endpoint.service.release()
        await send({"type": "lifespan.shutdown.complete"})


def _own_path(scope: Scope) -> str:
    path: str = scope["path"].removeprefix(scope.get("root_path", ""))
    return path.rstrip("/")


def _headers(scope: Scope) -> dict[bytes, bytes]:
    """A repeated header is joined, so that it cannot say one thing to a proxy and another to us."""
    headers = dict(scope["headers"])
    if len(headers) != len(scope["headers"]):
        headers = {}
        for name, value in scope["headers"]:
            headers[name] = headers[name] + b", " + value if name in headers else value
    return headers


async def _answer_route(route: Callable[[], Any], send: Send) -> None:
    try:
        is_async = inspect.iscoroutinefunction(route)
        value = await route() if is_async else await anyio.to_thread.run_sync(route)
        is_text = isinstance(value, str)
        status, body = 200, value.encode() if is_text else jsonrpc.dump(as_data(value))
    except Exception:
        logger.exception("An HTTP route failed")
        status, body, is_text = 500, b"Internal error", True
    await respond(send, status, body, [(b"content-type", b"text/plain; charset=utf-8" if is_text else JSON)])
