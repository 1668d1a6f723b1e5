"""The server that these tests start, kill and restart."""

import os
from pathlib import Path

import anyio

from mcploom import Context, Limits, Server, ToolError

server = Server("jobs", limits=Limits(shutdown_grace=0.5))
server.add_resource("board://today", "Nothing yet")


def note_run(label):
    with Path(os.environ["RUNS"]).open("a") as runs:
        runs.write(f"{label}\n")


@server.tool(task=True)
async def work(label: str, seconds: float = 0) -> str:
    note_run(label)
    await anyio.sleep(seconds)
    return f"{label} by {os.getpid()}"


@server.tool(task=True)
async def ask_in_task(ctx: Context) -> str:
    answer = await ctx.elicit("Name?", str)
    return f"Hello, {answer.data}"


@server.tool
async def ask_twice(label: str, ctx: Context) -> list[str]:
    note_run(label)
    return [(await ctx.elicit(question, str)).data for question in ("First?", "Second?")]


@server.tool
async def echo(text: str, ctx: Context) -> str:
    await ctx.report_progress(1)
    return text


@server.tool
async def pid() -> int:
    return os.getpid()


@server.tool
async def linger(label: str) -> None:
    note_run(label)
    try:
        await anyio.sleep(60)
    finally:
        note_run(f"{label} stopped")
    raise ToolError("Nobody stopped me")


@server.tool
def touch() -> None:
    server.resource_updated("board://today")


if __name__ == "__main__":
    server.run()
