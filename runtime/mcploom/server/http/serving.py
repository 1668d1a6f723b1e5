"""Runs the app on uvicorn."""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn

from mcploom.errors import DefinitionError
from mcploom.server.core import Core
from mcploom.server.http.app import App
from mcploom.server.http.guard import ANONYMOUS, is_loopback
from mcploom.server.process import run_to_the_end

_BACKLOG = 2048
# Longer than the minute for which load balancers keep an idle connection, or they would use a closed one.
_IDLE_CONNECTION = 75


class _Uvicorn(uvicorn.Server):
    def __init__(self, app: App, on_start: Callable[[], None], supervisor: int | None) -> None:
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
        super().__init__(config)
        self._app = app
        self._on_start = on_start
        self._supervisor = supervisor

    async def main_loop(self) -> None:
        self._on_start()
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        is_orphan = self._supervisor is not None and os.getppid() != self._supervisor
        return await super().on_tick(counter) or is_orphan

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Uvicorn waits for open responses before it tells the app, and a subscription never ends."""
        for server in self.servers:
            server.close()
        await self._app.drain()
        await super().shutdown(sockets)


def serve(app: App, core: Core, host: str, port: int, workers: int) -> None:
    if not is_loopback(host) and not app.guard.may_be_public:
        raise DefinitionError(f"Binding {host} would serve {ANONYMOUS} (--allow-anonymous)")
    if workers > 1 and core.redis is None:
        raise DefinitionError("Several workers share their state in Redis: set redis= or MCPLOOM_REDIS_URL")
    if workers > 1 and sys.platform == "win32":
        raise DefinitionError("workers= needs fork. On Windows, start several servers behind a proxy")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise DefinitionError(f"Cannot listen on {host}, port {port}: {reason}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if ":" in host else host
    url = f"http://{address}:{listener.getsockname()[1]}{app.path}"
    print(f"Serving {core.info['name']} at {url}", file=sys.stderr, flush=True)
    with listener:
        if workers > 1:
            from mcploom.server.workers.supervisor import supervise

            supervise(partial(_work, app, listener, os.getpid()), workers)
        else:
            _work(app, listener, None, lambda: None)


def _work(app: App, listener: socket.socket, supervisor: int | None, on_start: Callable[[], None]) -> None:
    server = _Uvicorn(app, on_start, supervisor)
    with suppress(KeyboardInterrupt):
        run_to_the_end(server.serve([listener]))
    if not server.started:
        raise SystemExit(1)
