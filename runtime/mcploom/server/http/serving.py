"""Runs the app on uvicorn."""

import socket
import sys
from contextlib import suppress

import uvicorn

from mcploom.errors import DefinitionError
from mcploom.server.core import Core
from mcploom.server.http.app import App
from mcploom.server.http.guard import ANONYMOUS, is_loopback

_BACKLOG = 2048
# Longer than the minute for which load balancers keep an idle connection, or they would use a closed one.
_IDLE_CONNECTION = 75


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, app: App) -> None:
        super().__init__(config)
        self._app = app

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Uvicorn waits for open responses before it tells the app, and a subscription never ends."""
        for server in self.servers:
            server.close()
        await self._app.drain()
        await super().shutdown(sockets)


def serve(app: App, core: Core, host: str, port: int, workers: int) -> None:
    if not is_loopback(host) and not app.guard.may_be_public:
        raise DefinitionError(f"Binding {host} would serve {ANONYMOUS} (--allow-anonymous)")
    if workers != 1:
        raise DefinitionError("Several workers need Redis: set redis= or MCPLOOM_REDIS_URL")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise DefinitionError(f"Cannot listen on {host}, port {port}: {error.strerror}") from None
    address = f"[{host}]" if ":" in host else host
    url = f"http://{address}:{listener.getsockname()[1]}{app.path}"
    print(f"Serving {core.info['name']} at {url}", file=sys.stderr, flush=True)
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_CONNECTION,
        timeout_graceful_shutdown=1,
    )
    server = _Uvicorn(config, app)
    with listener, suppress(KeyboardInterrupt):
        server.run([listener])
    if not server.started:
        raise SystemExit(1)
