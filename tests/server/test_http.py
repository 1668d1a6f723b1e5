"""The rules of Streamable HTTP that both eras share, and those of the stateless one."""

import json
import signal
import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import anyio
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from mcploom import Context, Server
from mcploom.errors import DefinitionError
from tests.server import subject
from tests.server.peer import KEY, NEW, OLD, PATIENCE, Exchange, HTTPPeer, text_of, unique, until
from tests.server.serving import announced, in_thread, subject_process
from tests.server.ways import only

http = only(eras=True, over=("http",))
stateless = only(since=NEW, over=("http",))
eras = pytest.mark.parametrize("revision", [OLD, NEW])


def call(peer, name="add", meta=None, **arguments):
    return peer.message("tools/call", {"name": name, "arguments": arguments or {"a": 1}}, meta)


def outcome(exchange):
    """The status, and the JSON-RPC error's code if there is one."""
    return exchange.status, exchange.json().get("error", {}).get("code")


@http
def test_the_path_is_served_with_and_without_a_slash(peer):
    for url in (peer.url, peer.url + "/"):
        exchange = peer.exchange("POST", call(peer), url=url)
        assert (exchange.headers["Content-Type"], *outcome(exchange)) == ("application/json", 200, None)
    missed = peer.exchange("POST", call(peer), url=peer.url + "x")
    assert (missed.status, "/mcp" in missed.json()["error"]["message"]) == (404, True)
    assert peer.exchange("GET", url=peer.url.replace("/mcp", "/health")).json() == {"ok": True}


@http
def test_the_answer_becomes_a_stream_when_there_is_more_to_say(peer):
    with peer.exchange("POST", call(peer, "report", {"progressToken": 1}, steps=[1])) as exchange:
        assert (exchange.headers["Content-Type"], exchange.headers["X-Accel-Buffering"]) == (
            "text/event-stream",
            "no",
        )
        events = [event for event in exchange.events() if event.get("data")]
    assert ["result" in json.loads(event["data"]) for event in events] == [False, True]
    assert all(("id" in event) != peer.is_modern for event in events)


@http
def test_media_types_and_verbs(peer):
    for headers, status in [
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": None}, 415),
        ({"Content-Type": "Application/JSON; charset=utf-8"}, 200),
        ({"Accept": "text/html"}, 406),
        ({"Accept": None}, 200),
    ]:
        assert outcome(peer.exchange("POST", call(peer), headers))[0] == status
    progress = call(peer, "report", {"progressToken": 1}, steps=[1])
    assert "result" in peer.exchange("POST", progress, {"Accept": "application/json"}).json()
    assert (
        peer.exchange("POST", call(peer), {"Accept": "text/event-stream"}).body().count(b'"result":{"c') == 1
    )
    assert outcome(peer.exchange("PUT"))[0] == 405
    assert outcome(peer.exchange("POST")) == (400, -32700)
    notice = peer.exchange("POST", {"jsonrpc": "2.0", "method": "notifications/unknown"})
    assert (notice.status, notice.body()) == (202, b"")


@stateless
def test_errors_have_their_statuses(peer):
    future = call(peer, meta={KEY + "protocolVersion": "2099-01-01"})
    assert outcome(peer.exchange("POST", future, {"MCP-Protocol-Version": "2099-01-01"})) == (400, -32022)
    assert outcome(peer.exchange("POST", peer.message("tools/explode"))) == (404, -32601)
    assert outcome(peer.exchange("POST", call(peer, meta={KEY + "clientCapabilities": None}))) == (
        400,
        -32602,
    )
    assert outcome(
        peer.exchange("POST", call(peer, "confirm", {KEY + "clientCapabilities": {}}, tag=""))
    ) == (400, -32021)
    assert outcome(peer.exchange("POST", {"jsonrpc": "2.0", "id": 1, "result": {}}))[0] == 400
    assert [outcome(peer.exchange(verb))[0] for verb in ("GET", "DELETE")] == [405, 405]
    ignored = peer.exchange("POST", call(peer), {"Mcp-Session-Id": "stale", "Last-Event-ID": "1-1"})
    assert (ignored.headers["Mcp-Session-Id"], *outcome(ignored)) == (None, 200, None)


@stateless
def test_headers_must_say_what_the_body_says(peer):
    good = {"Mcp-Param-Region": "=?base64?WsO8cmljaA==?=", "mcp-param-zone": "42.0"}
    message = call(peer, "locate", region="Zürich", zone=42)
    assert text_of(peer.exchange("POST", message, good).json()["result"]) == "Zürich 42"
    for name, wrong in [
        ("MCP-Protocol-Version", OLD),
        ("Mcp-Method", "Tools/Call"),
        ("Mcp-Name", "add"),
        ("Mcp-Param-Region", "Zürich"),
        ("Mcp-Param-Region", "=?base64?!?="),
        ("mcp-param-zone", "43"),
    ]:
        for value in (wrong, None):
            assert outcome(peer.exchange("POST", message, {**good, name: value})) == (400, -32020)
    absent = call(peer, "locate", region="Zürich", zone=None)
    assert outcome(peer.exchange("POST", absent, good)) == (400, -32020)
    assert outcome(peer.exchange("POST", absent, {**good, "mcp-param-zone": None})) == (200, None)
    twice = {**good, "mcp-name": "add"}
    assert outcome(peer.exchange("POST", message, twice)) == (400, -32020)


def raw_request(url, *lines):
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port), PATIENCE)
    head = ["POST /mcp HTTP/1.1", f"Host: {address.netloc}", "Content-Type: application/json", *lines]
    connection.sendall("\r\n".join([*head, "", ""]).encode())
    return connection


@stateless
def test_a_body_past_the_limit_is_refused_before_it_has_come(peer):
    with raw_request(peer.url, f"Content-Length: {10**12}") as connection:
        assert b" 413 " in connection.recv(100)
    endless = (b" " * 2**20 for _ in range(40))
    assert outcome(Exchange(peer.url, "POST", endless, peer.headers()).begin())[0] == 413


@stateless
def test_a_client_that_leaves_in_mid_body_harms_nothing(peer, server_log):
    before = server_log()
    with raw_request(peer.url, "Content-Length: 100") as connection:
        connection.sendall(b'{"jsonrpc"')
    assert peer.value("add", a=1) == 11
    assert server_log() == before


def test_a_body_that_never_comes_is_given_up():
    app = subject.build(keep_alive=0.05).asgi()
    with in_thread(app) as origin, raw_request(origin, "Content-Length: 100") as connection:
        assert b" 408 " in connection.recv(100)


@http
def test_host_and_origin_are_checked_and_a_refusal_names_the_setting(peer):
    for headers, setting in [
        ({"Host": "other.example"}, "allowed_hosts"),
        ({"Host": "localhost.other.example"}, "allowed_hosts"),
        ({"Origin": "https://other.example"}, "allowed_origins"),
        ({"Origin": "http://localhost.other.example"}, "allowed_origins"),
        ({"Origin": "null"}, "allowed_origins"),
    ]:
        refused = peer.exchange("POST", call(peer), headers)
        assert (refused.status, setting in refused.json()["error"]["message"]) == (403, True)
    for headers in ({"Host": "localhost:1"}, {"Host": "[::1]:1"}, {"Origin": "http://localhost:5173"}):
        served = peer.exchange("POST", call(peer), headers)
        assert (served.headers["Access-Control-Allow-Origin"], *outcome(served)) == (None, 200, None)


def test_allowed_hosts_and_origins_and_cors():
    page = {"Host": "mcp.example.com", "Origin": "https://app.example.com"}
    app = subject.build().asgi(allowed_hosts=["*.example.com"], allowed_origins=["https://App.example.com/"])
    with in_thread(app) as origin, HTTPPeer(f"{origin}/mcp", NEW) as peer:
        with peer.exchange(
            "OPTIONS", None, {**page, "Access-Control-Request-Headers": "mcp-name"}
        ) as preflight:
            assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "mcp-name")
        for message in (call(peer), peer.message("tools/explode")):
            with peer.exchange("POST", message, page) as shared:
                assert shared.headers["Access-Control-Allow-Origin"] == page["Origin"]
                assert "mcp-session-id" in shared.headers["Access-Control-Expose-Headers"]
        for wrong in ({"Host": "example.com.other.example"}, {"Origin": "http://app.example.com"}):
            assert outcome(peer.exchange("POST", call(peer), page | wrong))[0] == 403


def test_settings_that_cannot_work_are_refused():
    server = Server("a")
    with pytest.raises(DefinitionError, match="takes a list"):
        server.asgi(allowed_hosts="example.com")
    with pytest.raises(DefinitionError, match="'allowed_hosts'"):
        server.asgi(allow_hosts=[])
    with pytest.raises(DefinitionError, match='"stdio" or "http"'):
        server.run("sse")
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(DefinitionError, match=r"Cannot listen.* in use$"),
    ):
        server.run("http", port=taken.getsockname()[1])


def mounted_in_fastapi(events):
    @asynccontextmanager
    async def lifespan(server):
        events.append("entered")
        yield "pool"
        events.append("left")

    server, app = Server("a", lifespan=lifespan), FastAPI()

    @server.tool
    async def use(ctx: Context[str]) -> str:
        await ctx.report_progress(1)
        return ctx.lifespan

    @app.middleware("http")
    async def passes_on(request, call_next):
        return await call_next(request)

    app.mount("/api/v1", server.asgi())
    return app


@eras
def test_it_mounts_in_fastapi_with_no_wiring(revision):
    events = []
    with in_thread(mounted_in_fastapi(events)) as origin:
        for path in ("/api/v1/mcp", "/api/v1/mcp/"):
            with HTTPPeer(origin + path, revision) as peer:
                assert peer.text("use", meta={"progressToken": 1}) == "pool"
                assert len(peer.received("progress")) == 1
    assert events == ["entered", "left"]


def test_starlettes_test_client_works_on_a_new_loop_for_each_request():
    peer, client = HTTPPeer("", NEW), TestClient(mounted_in_fastapi(events := []))
    for _ in range(2):
        message = peer.message("tools/call", {"name": "use"})
        headers = {name: value for name, value in peer.headers(message).items() if value}
        assert text_of(client.post("/api/v1/mcp", json=message, headers=headers).json()["result"]) == "pool"
    assert events == ["entered", "left"] * 2


@pytest.mark.parametrize("impatient", [False, True])
def test_writes_stay_in_order_although_the_asgi_server_makes_one_wait(impatient):
    server, sent = Server("a"), []

    @server.tool
    async def report(ctx: Context) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(ctx.info, "first")
            await anyio.sleep(0.001)
            if impatient:
                group.cancel_scope.cancel()
            await ctx.info("second")

    async def app(scope, receive, send):
        async def send_slowly(message):
            await anyio.sleep(0.05 if message["type"] == "http.response.start" else 0)
            sent.append(message["type"])
            await send(message)

        await inner(scope, receive, send_slowly)

    inner = server.asgi()
    with in_thread(app, lifespan="off") as origin:
        peer = HTTPPeer(f"{origin}/mcp", NEW)
        peer.text("report", meta={KEY + "logLevel": "info"})
        assert impatient or [each["data"] for each in peer.received("message")] == ["first", "second"]
    assert sent[0] == "http.response.start"


def test_a_lifespan_that_fails_under_a_mount_is_tried_again():
    failures = [OSError("no database")]

    @asynccontextmanager
    async def lifespan(server):
        if failures:
            raise failures.pop()
        yield

    with in_thread(Server("a", lifespan=lifespan).asgi(), lifespan="off") as origin:
        peer = HTTPPeer(f"{origin}/mcp", NEW)
        outcomes = [outcome(peer.exchange("POST", peer.message("server/discover"))) for _ in range(2)]
    assert outcomes == [(503, -32603), (200, None)]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_shutdown_lets_calls_finish_and_ends_the_rest(stop, tmp_path):
    log = tmp_path / "log"
    process = subject_process("http", log, {"shutdown_grace": 1.5})
    with announced(process, log) as url, HTTPPeer(url, OLD) as old, HTTPPeer(url, NEW) as new:
        listening = new.start("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        new.notification("subscriptions/acknowledged")
        tag = unique()
        stuck = {peer: peer.start_call("block", tag=tag) for peer in (old, new)}
        brief = {peer: peer.start_call("wait", tag=tag, seconds=0.3) for peer in (old, new)}
        until(lambda: len(new.value("journal", tag=tag)) == 4)
        process.send_signal(stop)
        assert "result" in new.response(listening)
        for peer in (old, new):
            assert text_of(peer.response(brief[peer])["result"]) == "waited"
            assert "stopping" in peer.response(stuck[peer])["error"]["message"]
        assert process.wait(PATIENCE) in (0, -stop)
    assert log.read_text().splitlines()[1:] == ["The lifespan ended"]


def test_an_exit_in_a_task_of_the_handler_ends_only_its_call(tmp_path):
    log = tmp_path / "log"
    with announced(subject_process("http", log), log) as url, HTTPPeer(url, NEW) as peer:
        assert "Internal error" in peer.failure("exit_in_a_task")
        assert peer.value("add", a=1) == 11
