"""Middleware, mounting, skeletons, custom methods, lifespans and the rate limit."""

from contextlib import asynccontextmanager

import pytest

from mcploom import Client, Context, ProtocolError, RateLimit, Server, ToolError, types
from mcploom.errors import DefinitionError
from mcploom_protocol.server import ServerSkeleton
from tests.server.peer import NEW, OLD, accept, unique, until
from tests.server.serving import connected
from tests.server.ways import with_forms

eras = pytest.mark.parametrize("revision", [OLD, NEW])


def server_with(*names, **settings):
    server = Server("with " + " ".join(names), **settings)
    for name in names:
        server.add_tool(lambda: server.name, name)
    return server


def test_a_mounted_server_keeps_its_middleware_and_lifespan(peer):
    assert peer.text("billing_balance", amount=1) == "2 ledger"
    assert peer.read("billing://terms")["text"] == "30 days"
    assert peer.prompt("billing_remind", tone="firm")[0]["content"]["text"] == "firm"
    params = {
        "ref": {"type": "ref/prompt", "name": "billing_remind"},
        "argument": {"name": "tone", "value": "f"},
    }
    assert peer.request("completion/complete", params)["completion"]["values"] == ["firm"]


@with_forms
def test_a_change_by_middleware_counts_once_however_many_rounds_there_are(peer):
    answers = [accept(value=True), accept(value="visa")]
    assert peer.text("billing_charge", amount=1, answers=answers) == "2 True ledger visa"


def test_custom_methods(peer):
    assert peer.request("test/double", {"number": 2})["twice"] == 4
    error = peer.refusal("test/double", {"number": "two"})
    assert (error.code, "number: " in error.message) == (-32602, True)
    peer.notify("notifications/test/note", {"tag": (tag := unique())})
    until(lambda: peer.value("journal", tag=tag) == ["noted"])


@eras
def test_middleware_wraps_requests_in_order(revision):
    server, seen = server_with("a", "secret", "broken"), []

    @server.middleware
    async def outer(ctx, call_next):
        if ctx.method == "tools/call":
            seen.append("outer")
        result = await call_next(ctx)
        if ctx.method == "tools/list":
            result.tools = [tool for tool in result.tools if tool.name != "secret"]
        return result

    @server.middleware
    async def inner(ctx, call_next):
        if ctx.method == "tools/call":
            seen.append("inner")
            if ctx.params.name == "secret":
                raise ToolError("Not for you")
            if ctx.params.name == "broken":
                return {"content": 5}
        return await call_next(ctx)

    with connected(server, revision) as peer:
        assert (peer.text("a"), seen) == (server.name, ["outer", "inner"])
        assert list(peer.tools()) == ["a", "broken"]
        assert peer.failure("secret") == "Not for you"
        assert "Internal error" in peer.failure("broken")


@eras
def test_a_mount_follows_changes_at_any_depth(revision):
    top, middle, bottom = server_with("a"), Server("middle"), Server("bottom")
    top.mount(middle, prefix="x")
    middle.mount(bottom, prefix="y")
    with connected(top, revision) as peer:
        peer.listen(toolsListChanged=True, resourceSubscriptions=["notes://a"])
        bottom.add_tool(lambda: "deep", "b")
        peer.notification("tools/list_changed")
        assert peer.text("x_y_b") == "deep"
        bottom.resource_updated("notes://a")
        assert peer.notification("resources/updated")["uri"] == "notes://a"
        bottom.remove_tool("b")
        assert list(peer.tools()) == ["a"]


def test_a_child_cannot_take_or_remove_what_is_the_parents():
    parent, child = server_with("own"), server_with("replaced", "removed")
    parent.mount(child)
    with pytest.raises(DefinitionError, match="'own'"):
        child.add_tool(lambda: "child", "own")
    parent.add_tool(lambda: "parent", "replaced", replace=True)
    parent.remove_tool("removed")
    child.remove_tool("replaced")
    child.remove_tool("removed")
    with connected(parent) as peer, connected(child) as alone:
        assert (list(peer.tools()), peer.text("replaced")) == (["own", "replaced"], "parent")
        assert alone.tools() == {}


@pytest.mark.parametrize(
    ("child", "prefix", "reason"),
    [
        (server_with("b", "a"), None, "'a'"),
        (server_with("b"), "two words", "prefix"),
        (server_with("b", rate_limit=RateLimit(1)), None, "rate_limit"),
    ],
)
def test_a_mount_that_cannot_work_changes_nothing(child, prefix, reason):
    parent = server_with("a")
    with pytest.raises(DefinitionError, match=reason):
        parent.mount(child, prefix)
    with pytest.raises(DefinitionError, match="inside itself"):
        parent.mount(parent, "again")
    with connected(parent) as peer:
        assert list(peer.tools()) == ["a"]


class Handlers(ServerSkeleton):
    async def list_tools(self, params, ctx):
        return types.ListToolsResult(tools=[types.Tool(name="a", input_schema={"type": "object"})])

    async def call_tool(self, params, ctx):
        if params.name != "a":
            return {"content": "wrong"}
        name = await ctx.elicit("Name?", str)
        return types.CallToolResult(content=[types.TextContent(text=name.data)])


@eras
def test_a_skeleton_is_advertised_for_what_it_overrides(revision):
    server = Server("skeleton")
    server.implement(Handlers())
    with connected(server, revision) as peer:
        assert peer.greeting["capabilities"].keys() == {"tools", "logging"}
        assert list(peer.tools()) == ["a"]
        assert peer.text("a", answers=[accept(value="Ada")]) == "Ada"
        assert "content" in peer.failure("b")
        assert peer.refusal("prompts/list").code == -32601
        peer.listen(toolsListChanged=True)
        server.list_changed("tools")
        peer.notification("tools/list_changed")


def test_a_skeleton_that_cannot_be_served_is_explained():
    class Misspelt(ServerSkeleton):
        async def list_tool(self, params, ctx): ...

    class Plain(ServerSkeleton):
        def list_tools(self, params, ctx): ...

    wrong = {
        Handlers: "instance",
        Misspelt(): "'list_tools'",
        Plain(): "async def",
        object(): "ServerSkeleton",
    }
    for handlers, reason in wrong.items():
        with pytest.raises(DefinitionError, match=reason):
            Server("a").implement(handlers)
    with pytest.raises(DefinitionError, match="already has a handler"):
        server_with("a").implement(Handlers())


@pytest.mark.parametrize("transport", ["memory", "http"])
def test_a_lifespan_is_entered_once_and_left(transport):
    events = []

    @asynccontextmanager
    async def lifespan(server):
        events.append("entered")
        yield events
        events.append("left")

    server = Server("a", lifespan=lifespan)

    @server.tool
    def use(ctx: Context[list]) -> None:
        ctx.lifespan.append("used")

    with connected(server, NEW, transport) as peer:
        peer.call("use")
        peer.call("use")
    assert events == ["entered", "used", "used", "left"]


@eras
@pytest.mark.parametrize("transport", ["memory", "http"])
def test_the_rate_limit(revision, transport):
    with connected(server_with("a", rate_limit=RateLimit(3, per=3000)), revision, transport) as peer:
        for _ in range(3):
            peer.call("a")
        error = peer.refusal("tools/call", {"name": "a"})
        assert (error.code, "rate_limit" in error.message) == (-31429, True)
        assert 900_000 < error.data["retryAfterMs"] <= 1_000_000
        if transport == "http":
            with peer.exchange("POST", peer.message("tools/list")) as refused:
                assert (refused.status, int(refused.headers["Retry-After"]) > 900) == (429, True)


def test_only_the_chosen_revisions_are_served():
    with connected(server_with("a", revisions=["2025-06-18"]), "2025-06-18") as peer:
        assert peer.greeting["protocolVersion"] == "2025-06-18"
    for served, asked in ((NEW, OLD), (OLD, NEW)):
        with (
            pytest.raises(Exception, match=f"-32022.*{served}"),
            connected(Server("a", revisions=[served]), asked),
        ):
            pass


@eras
def test_an_error_from_another_server_is_not_passed_on_as_ours(revision):
    upstream, server = Server("upstream"), Server("a")

    @upstream.tool
    def fail():
        raise ProtocolError(4000, "internal detail")

    @server.tool
    async def relay():
        async with Client(upstream) as client:
            await client.call_tool("fail")

    with connected(server, revision) as peer:
        assert "internal detail" not in peer.failure("relay")


@eras
def test_a_list_that_is_offered_may_start_empty(revision):
    server = Server("a", offers=["tools"])
    with connected(server, revision) as peer:
        assert (peer.greeting["capabilities"].keys(), peer.tools()) == ({"tools", "logging"}, {})
        peer.listen(toolsListChanged=True)
        server.add_tool(lambda: None, "late")
        peer.notification("tools/list_changed")


@eras
def test_nothing_is_sent_for_a_call_that_is_over(revision):
    server, kept = Server("a"), []

    @server.tool
    async def keep(ctx: Context) -> None:
        await ctx.elicit("Go on?")
        await ctx.client.progress(progress_token=1, progress=1)
        kept.append(ctx)

    @server.tool
    async def use_late() -> None:
        await kept[0].report_progress(2)

    with connected(server, revision) as peer:
        peer.text("keep", meta={"progressToken": 1}, answers=[accept()])
        peer.text("use_late")
        assert peer.received("progress") == [{"progressToken": 1, "progress": 1}]
