"""What the tests sign in to: real servers on loopback, and a user at a browser."""

import socket
import threading
from contextlib import contextmanager
from typing import Literal

import httpx
import uvicorn

from mcploom import Context, Server


@contextmanager
def serving(make_app):
    """Serves `make_app(origin)` on a free port, and yields that origin."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            make_app(origin), interface="asgi3", log_config=None, timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join(10)


def notes(auth):
    server = Server("notes", auth=auth)

    @server.tool
    async def whoami(ctx: Context) -> str:
        return ctx.principal.subject

    @server.tool(scopes=["write", "erase"])
    async def erase() -> str:
        return "erased"

    @server.resource("notes://mine")
    async def mine(ctx: Context) -> str:
        return f"{ctx.principal.subject}'s notes"

    @server.resource("notes://secret/{name}", scopes=["write"])
    async def secret(name: str) -> str:
        return name

    @server.prompt(scopes=["write"])
    async def draft(tone: Literal["warm", "dry"] = "warm") -> str:
        return f"Draft a {tone} note."

    return server


async def browse(url):
    """The user follows the link, and is sent on to the client's listener."""
    async with httpx.AsyncClient(follow_redirects=True, verify=False, trust_env=False) as browser:
        await browser.get(url)


async def whoami(client):
    return (await client.call_tool("whoami")).content[0].text
