"""A server on the official SDK, 1.x or 2.x. Its argument is the transport, and PORT its port."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

from pydantic import BaseModel

transport = sys.argv[1]
address = {} if transport == "stdio" else {"port": int(os.environ["PORT"])}


class Name(BaseModel):
    name: str


if version("mcp").startswith("1."):
    from mcp.server.fastmcp import Context, FastMCP

    server, address = FastMCP("official", log_level="ERROR", **address), {}

    @server.tool()
    async def greet(ctx: Context) -> str:
        return f"Hello, {(await ctx.elicit('Who?', Name)).data.name}"

else:
    from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve

    server = MCPServer("official", log_level="ERROR")

    def ask_name() -> Elicit[Name]:
        return Elicit("Who?", Name)

    @server.tool()
    async def greet(who: Annotated[Name, Resolve(ask_name)]) -> str:
        return f"Hello, {who.name}"


@server.tool()
async def add(a: int, b: int, ctx: Context) -> int:
    await ctx.report_progress(1, 2)
    return a + b


@server.resource("greeting://{name}")
def greeting(name: str) -> str:
    return f"Hi {name}"


@server.prompt()
def review(code: str) -> str:
    return f"Review {code}"


server.run(transport, **address)
