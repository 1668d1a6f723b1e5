"""The server that the tests of the host and of the command line talk to."""

import json
import os
import sys
from typing import Literal

import anyio
from pydantic import BaseModel, Field

from mcploom import Context, Server, ToolError, types

NASTY = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[bold]end[/]"
LOGO = bytes(range(256))

server = Server("shop", version="1.2", instructions=f"Mind {NASTY}")


@server.tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool
def pid() -> int:
    return os.getpid()


@server.tool
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool
async def grow() -> None:
    server.add_tool(lambda: "here", name="grown")


MIRRORED = {
    "text": {"type": "string"},
    "count": {"type": "integer", "description": "How many", "default": 1},
    "ratio": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    "on": {"type": "boolean"},
    "either": {"type": ["string", "integer"]},
    "level": {"enum": [1, "high"]},
    "tags": {"type": "array", "items": {"type": "string"}},
    "sizes": {"type": "array", "items": {"type": "integer"}},
    "filter": {"$ref": "#/$defs/Filter"},
    "a.b": {"type": "integer"},
    "anything": {},
}
FILTER = {"type": "object", "properties": {"max": {"type": "integer"}, "not": {"$ref": "#/$defs/Filter"}}}


@server.tool(input_schema={"type": "object", "properties": MIRRORED, "$defs": {"Filter": FILTER}})
def mirror(**arguments):
    return json.dumps(arguments)


@server.tool(description=NASTY)
async def nasty(ctx: Context, fail: bool = False) -> str:
    print(NASTY, file=sys.stderr)
    await ctx.log("error", NASTY)
    await ctx.report_progress(1, 2, NASTY)
    if fail:
        raise ToolError(NASTY)
    return NASTY


@server.tool
def crash() -> None:
    raise RuntimeError("the belt snapped")


@server.tool
async def sand(ctx: Context, pause: float = 0.2) -> str:
    for step in (1, 2, 3):
        await ctx.report_progress(step, 3, "sanding")
        await anyio.sleep(pause)
    return "smooth"


class Order(BaseModel):
    wood: Literal["oak", "pine"]
    count: int = Field(2, le=10, description=NASTY)
    oiled: bool


@server.tool
async def order(ctx: Context) -> Order:
    answer = await ctx.elicit("What shall we make?", Order)
    if not answer:
        raise ToolError(f"The user chose to {answer.action}")
    return answer.data


@server.tool
async def pay(ctx: Context, url: str) -> str:
    return (await ctx.elicit_url("Pay here", url)).action


@server.tool
def picture() -> types.ImageContent:
    return types.ImageContent(data="AAEC", mime_type="image/png")


@server.prompt
def review(code: str) -> str:
    return f"Review {code}"


@server.resource("shop://motto")
def motto() -> str:
    return "Measure twice"


@server.resource("shop://logo", mime_type="image/png")
def logo() -> bytes:
    return LOGO


@server.resource("shop://signs/{kind}")
def sign(kind: str) -> str:
    return NASTY if kind == "nasty" else kind


if __name__ == "__main__":
    server.run()
