"""The server that the feature tests talk to: `python -m tests.server.subject WAY LIMITS`."""

from __future__ import annotations

import asyncio
import enum
import json
import socket
import sys
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import anyio
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from mcploom import (
    Ask,
    Audio,
    Context,
    Header,
    Image,
    Limits,
    Server,
    pipes,
    types,
)
from mcploom.errors import URLElicitationRequiredError
from mcploom_protocol.server import ServerSkeleton
from tests.server.misbehaving import SECRET, add_faults

ICON = types.Icon(src="https://example.com/icon.png")
JOURNAL = defaultdict(list)
"""What handlers have done, by the tag that a test gave them."""


class Color(enum.Enum):
    RED = "red"
    GREEN = "green"


class Line(BaseModel):
    sku: str
    quantity: int = Field(1, gt=0)
    note: str | None = None


@dataclass
class Address:
    city: str
    floor: int = 0


class Stamp(TypedDict):
    day: date
    color: Color


class Order(BaseModel):
    lines: list[Line]
    address: Address
    stamp: Stamp


class Tree(BaseModel):
    name: str
    children: list[Tree] = []


class Person(BaseModel):
    name: str
    age: int = Field(30, ge=0)


class Counter:
    def __init__(self, start):
        self.start = start

    def count_from(self, steps: int) -> int:
        return self.start + steps


def add_tools(server):
    @server.tool(title="Add", annotations=types.ToolAnnotations(read_only_hint=True), icons=[ICON])
    async def add(a: int, b: int = 10) -> int:
        """Adds two numbers.

        Args:
            a: The first.
            b: The second.
        """
        return a + b

    @server.tool
    def echo(text: str) -> str:
        return text

    @server.tool
    def order(order: Order) -> Order:
        assert isinstance(order.address, Address)
        assert order.stamp["color"] is Color.RED
        return order

    @server.tool
    def tree(root: Tree) -> Tree:
        return root

    @server.tool
    def loose(
        numbers: list[int] = [7],  # noqa: B006
        maybe: str | None = None,
        either: str | list[int] = "",
        bare: list = (),
        anything: Any = None,
        ratio: float = 0.5,
        flag: bool = False,
    ) -> dict[str, Any]:
        return dict(locals())

    for name, inline in (("in_thread", False), ("inline", True)):

        @server.tool(name, inline=inline)
        def is_on_the_loop() -> bool:
            try:
                anyio.run(anyio.sleep, 0)
            except RuntimeError:
                return True
            return False

    server.add_tool(Counter(100).count_from)

    @server.tool(
        input_schema={"type": "object", "properties": {"from": {"type": "integer"}}, "required": ["from"]},
        output_schema={"type": "object", "properties": {"to": {"maximum": 5}}, "required": ["to"]},
    )
    def stated(**arguments):
        return {"to": arguments["from"] + 1}

    @server.tool
    def media() -> list[str | Image | Audio | types.ResourceLink | types.EmbeddedResource]:
        link = types.ResourceLink(uri="notes://fixed", name="fixed")
        embedded = types.EmbeddedResource(resource=types.TextResourceContents(uri="notes://a", text="A"))
        return ["Look:", Image(b"\x89PNG", "image/png"), Audio(b"RIFF", "audio/wav"), link, embedded]

    @server.tool
    def ready_made() -> types.CallToolResult:
        return types.CallToolResult(content=[types.TextContent(text="No")], is_error=True)

    @server.tool
    def nothing() -> None: ...

    @server.tool
    def locate(region: Annotated[str, Header("Region")], zone: Annotated[int | None, Header("Zone")] = None):
        return f"{region} {zone}"

    @server.tool
    def text_of_size(size: int):
        return "x" * size


def add_waiting(server):
    @server.tool
    async def journal(tag: str) -> list[str]:
        return JOURNAL[tag]

    @server.tool
    async def wait(tag: str, ctx: Context, seconds: float = 1000) -> str:
        JOURNAL[tag].append("started")
        try:
            await anyio.sleep(seconds)
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await ctx.report_progress(1)
            JOURNAL[tag].append("stopped")
            raise
        return "waited"

    @server.tool
    def poll(tag: str, ctx: Context) -> None:
        JOURNAL[tag].append("started")
        while not ctx.cancelled:
            time.sleep(0.01)
        JOURNAL[tag].append("stopped")

    server.add_tool(wait, "wait_briefly", timeout=0.02)
    server.add_tool(poll, "poll_briefly", timeout=0.2)

    @server.tool
    async def get_stuck(how: str, tag: str) -> None:
        JOURNAL[tag].append("started")
        if how == "anyio":
            await anyio.to_thread.run_sync(time.sleep, 1000)
        elif how == "executor":
            await asyncio.to_thread(time.sleep, 1000)
        while True:
            try:
                await anyio.sleep(1000)
            except BaseException:
                continue

    @server.tool
    def block(tag: str) -> None:
        JOURNAL[tag].append("started")
        time.sleep(1000)

    @server.tool
    async def report(ctx: Context, steps: list[float]) -> None:
        for step in steps:
            await ctx.report_progress(step, 10, "Working")

    @server.tool
    def report_from_thread(ctx: Context) -> None:
        ctx.wait(ctx.report_progress(1))

    @server.tool
    async def chatter(ctx: Context) -> None:
        await ctx.debug("fine print")
        await ctx.log("error", {"day": date(2030, 1, 2)}, logger="db")

    @server.tool
    async def interrupted(ctx: Context) -> str:
        await ctx.report_progress(1)
        await ctx.close_stream()
        await ctx.report_progress(2)
        return "resumed"

    @server.tool
    def about(ctx: Context[str]) -> dict[str, Any]:
        return {
            "lifespan": ctx.lifespan,
            "revision": ctx.revision,
            "client": ctx.client_info.name,
            "samples": bool(ctx.client_capabilities.sampling),
            "method": ctx.method,
            "host": ctx.headers.get("host"),
            "note": ctx.meta.get("example.com/note"),
        }


def add_asking(server):
    @server.tool
    def confirm(
        tag: str,
        sure: Annotated[bool, Ask(lambda tag, folder: f"Delete {tag} in {folder}?")],
        who: Annotated[Person | None, Ask("Who are you?")],
        folder: str = "home",
    ) -> list[Any]:
        JOURNAL[tag].append("ran")
        return [sure, who]

    @server.tool
    async def interview(tag: str, ctx: Context) -> str:
        JOURNAL[tag].append("ran")
        try:
            person = await ctx.elicit("Who are you?", Person)
            if not person:
                return person.action
            color = await ctx.elicit(f"Your color, {person.data.name}?", Color)
            return f"{person.data.name} {person.data.age} {color.data.name}"
        finally:
            JOURNAL[tag].append("left")

    @server.tool
    def ask_from_thread(tag: str, ctx: Context) -> str:
        try:
            return ctx.wait(ctx.elicit("Your name?", str)).data
        finally:
            JOURNAL[tag].append("left")

    @server.tool
    async def ask_twice_at_once(ctx: Context) -> list[str]:
        names = []

        async def ask():
            names.append((await ctx.elicit("A name?", str)).data)

        async with anyio.create_task_group() as group:
            group.start_soon(ask)
            group.start_soon(ask)
        return names

    @server.tool
    async def ask_impatiently(tag: str, ctx: Context) -> str:
        with anyio.move_on_after(0.05):
            await ctx.elicit("Quick!")
        JOURNAL[tag].append("gave up")
        return "went on alone"

    @server.tool
    async def ask_both_ways(first: Annotated[str, Ask("First?")], ctx: Context) -> str:
        return first + (await ctx.elicit("Second?", str)).data

    @server.tool
    async def sign_in(ctx: Context) -> str:
        return (await ctx.elicit_url("Sign in", "https://example.com/login")).action

    @server.tool
    def sign_in_first() -> None:
        page = {"mode": "url", "message": "Sign in", "url": "https://example.com", "elicitationId": "1"}
        raise URLElicitationRequiredError("Sign in first", {"elicitations": [page]})

    @server.tool
    async def summarize(ctx: Context) -> str:
        return (await ctx.sample("Sum it up", max_tokens=5)).content.text

    @server.tool
    async def roots(ctx: Context) -> list[str]:
        return [root.uri for root in await ctx.list_roots()]

    @server.tool
    def by_hand(ctx: Context, rounds: int = 2) -> str | types.InputRequiredResult:
        done = int((ctx.request_state or f"{SECRET} 0").split()[1])
        if done == rounds:
            return ctx.input_responses["where"].roots[0].uri
        questions = {"where": types.ListRootsRequest()}
        return types.InputRequiredResult(input_requests=questions, request_state=f"{SECRET} {done + 1}")

    @server.prompt
    async def personal(name: Annotated[str, Ask("Name?")], ctx: Context) -> str:
        return f"{name} {(await ctx.elicit('Age?', int)).data}"

    server.add_resource("notes://personal", personal, ttl=60, cache_scope="public")


def add_resources(server):
    server.add_resource("notes://fixed", "Fixed text", ttl=60, cache_scope="public", title="Fixed")
    server.add_resource("notes://bytes", b"\x00\xff", mime_type="application/x-raw")
    server.add_resource("notes://model", Person(name="Ada"))
    server.add_resource("notes://file", Path(__file__))
    server.add_resource("notes://menu/café au lait", "Coffee")

    @server.resource("greeting://{name}")
    def greeting(name: str) -> str:
        """Greets."""
        return f"Hello, {name}"

    @server.resource("users://{id}/posts{?limit,tags,color}")
    async def posts(id: int, limit: int = 10, tags: list[str] | None = None, color: Color = Color.RED):
        return None if id == 404 else {"id": id, "limit": limit, "tags": tags, "color": color}

    @server.resource("files:///{+path}")
    def file(path: str) -> Path:
        return Path(__file__).parent / path

    @server.resource("ranges://{range}", unchecked=["range"])
    def revisions(range: str) -> str:
        return range

    @server.complete("greeting://{name}", "name")
    def names(typed: str) -> list[str]:
        return [f"{typed}{number}" for number in range(150)]


def add_prompts(server):
    @server.prompt(title="Review")
    def review(code: str, depth: int = 1, tone: Literal["kind", "keen", "blunt"] = "kind") -> str:
        """Reviews code.

        :param code: What to review.
        """
        return f"{code} {depth + 1} {tone}"

    @server.prompt
    def dialogue() -> list[Any]:
        answer = types.PromptMessage(role="assistant", content=types.TextContent(text="Two"))
        return ["One", answer, {"role": "assistant", "content": "Three"}, Image(b"\x89PNG", "image/png")]

    @server.complete("review", "code")
    async def snippets(typed: str, depth: int) -> list[str]:
        return [typed * depth]


def add_changes(server):
    @server.tool
    def change(kind: str, name: str, remove: bool = False) -> None:
        if remove:
            getattr(server, f"remove_{kind}")(name)
        elif kind == "resource":
            server.add_resource(name, "New")
        else:
            getattr(server, f"add_{kind}")(lambda: "New", name)

    @server.tool
    async def touch(uri: str, times: int = 1) -> None:
        for _ in range(times):
            server.resource_updated(uri)


def billing():
    @asynccontextmanager
    async def lifespan(server):
        yield "ledger"

    child = Server("billing", lifespan=lifespan)
    child.add_resource("billing://terms", "30 days")

    @child.tool
    async def charge(amount: int, sure: Annotated[bool, Ask("Sure?")], ctx: Context[str]) -> str:
        return f"{amount} {sure} {ctx.lifespan} {(await ctx.elicit('Card?', str)).data}"

    @child.tool
    def balance(amount: int, ctx: Context[str]) -> str:
        return f"{amount} {ctx.lifespan}"

    @child.prompt
    def remind(tone: Literal["kind", "firm"]) -> str:
        return tone

    @child.middleware
    async def add_fee(ctx, call_next):
        if ctx.method == "tools/call":
            ctx.params.arguments["amount"] += 1
        return await call_next(ctx)

    return child


class Levels(ServerSkeleton):
    async def set_level(self, params, ctx):
        JOURNAL["levels"].append(params.level)


@asynccontextmanager
async def lifespan(server):
    yield "pool"
    await anyio.sleep(0)
    print("The lifespan ended", file=sys.stderr)


def build(**limits):
    server = Server(
        "subject",
        version="1.2",
        title="Subject",
        instructions="Use me",
        icons=[ICON],
        lifespan=lifespan,
        page_size=25,
        ttl=5,
        limits=Limits(**limits),
    )
    for add in (add_tools, add_waiting, add_asking, add_resources, add_prompts, add_changes, add_faults):
        add(server)
    server.mount(billing(), prefix="billing")
    server.implement(Levels())
    server.route("/health")(lambda: {"ok": True})

    @server.method("test/double")
    def double(number: int) -> dict[str, int]:
        return {"twice": 2 * number}

    @server.method("notifications/test/note")
    async def note(tag: str) -> None:
        JOURNAL[tag].append("noted")

    return server


def serve_on_hypercorn(server):
    import hypercorn.trio

    listener = socket.create_server(("127.0.0.1", 0))
    config = hypercorn.Config.from_mapping(bind=[f"fd://{listener.fileno()}"], loglevel="WARNING")
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
    anyio.run(hypercorn.trio.serve, server.asgi(), config, backend="trio")


def main(way, limits):
    server = build(**json.loads(limits))
    if way == "http":
        server.run("http", port=0)
    elif way == "http-trio":
        serve_on_hypercorn(server)
    elif way == "stdio-trio":
        anyio.run(server.serve_stdio, backend="trio")
    else:
        if way == "stdio-threads":
            # As on Windows, where no event loop can watch a pipe.
            pipes.can_wait_on = lambda fd: False
        server.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
