"""Sloppy servers, callbacks that go wrong, mistakes of use, and connections that die without a word."""

import asyncio
import datetime
import queue
import sys
import threading
from contextlib import suppress

import anyio
import psutil
import pytest

from mcploom import Server
from mcploom.client import Client, Stdio, SyncClient
from mcploom.errors import (
    CallTimeoutError,
    DefinitionError,
    HTTPStatusError,
    InvalidRequestError,
    InvalidResponseError,
    InvalidValueError,
    MCPError,
    TransportError,
)
from mcploom.limits import Limits
from tests.client.fakes import (
    OLD,
    SUBSCRIPTION,
    Fake,
    Site,
    event,
    raw,
    serving,
    text,
    tool,
    until,
)

pytestmark = pytest.mark.anyio

FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
IMPATIENT = Limits(keep_alive=0.1)


@pytest.fixture
def over():
    """Set when the test ends, for streams that stay open and silent until then."""
    yield (ended := threading.Event())
    ended.set()


async def test_id_that_comes_back_as_text_is_recognised():
    line = '{"jsonrpc": "2.0", "id": "ID", "result": {"content": []}}'
    async with Client(raw(), timeout=10) as client:
        assert (await client.call_tool("verbatim", {"line": line})).content == []


@pytest.mark.parametrize("code", [-32600, -32601])
async def test_error_that_answers_a_notification_fails_no_call(code):
    class Chatty(Fake):
        async def _answer(self, message):
            if [each["method"] for each in self.seen[-2:-1]] == ["notifications/initialized"]:
                await self.send(id=None, error={"code": code, "message": "What?"})
            await super()._answer(message)

    fake = Chatty(handshake=True)
    async with Client(fake, timeout=10) as client:
        assert (await client.list_tools()).tools == []

        async def unreadable(_):
            await fake.send(id=None, error={"code": -32600, "message": "Too large"})
            await anyio.sleep_forever()

        fake.on["tools/call"] = unreadable
        with pytest.raises(InvalidRequestError, match="Too large"):
            await client.call_tool("t")


async def test_number_past_the_range_of_floats_costs_no_other_tool():
    def listing(request):
        tools = [tool("odd", outputSchema={"type": "object", "maximum": 12345}), tool("fine")]
        data = event(request.response({"tools": tools, "ttlMs": 1000}))
        request.stream([data.replace(b"12345", b"1e999")])

    with serving(Site()) as site:
        site.raw["tools/list"] = listing
        async with Client(site.url) as client:
            assert [each.name for each in (await client.list_tools()).tools] == ["fine"]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
def test_callback_that_exits_ends_its_call_and_not_the_client(fake, is_async, anyio_backend):
    def leave(_):
        sys.exit(4)

    async def leave_soon(_):
        sys.exit(4)

    fake.asks("elicitation/create", FORM)
    with SyncClient(fake, on_elicit=leave_soon if is_async else leave, timeout=10) as client:
        with pytest.raises(SystemExit):
            client.call_tool("t")
        client.ping()


def test_progress_callback_that_exits_leaves_no_process():
    with pytest.raises(SystemExit), SyncClient(raw()) as client:
        child = psutil.Process(int(client.call_tool("pid").content[0].text))
        client.call_tool("hang", on_progress=lambda _: sys.exit(4))
    assert not child.is_running()


def test_client_that_outlives_its_event_loop_ends_the_process_and_works_in_the_next(anyio_backend):
    client = Client(raw("stubborn"), timeout=10)
    for _ in range(2):
        result = anyio.run(client.call_tool, "pid", backend=anyio_backend)
        pid = int(result.content[0].text)
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).wait(5)


@pytest.mark.parametrize("target", ["memory", "http", "http-session"])
def test_every_transport_works_in_one_event_loop_after_another(target):
    server = Server("a")
    server.tool(name="t")(lambda: "t")
    with serving(Site(handshake=target == "http-session")) as site:
        client = Client(server if target == "memory" else site.url, timeout=10)
        asyncio.run(client.connect())
        for _ in range(2):
            assert asyncio.run(client.call_tool("t")).content[0].text == "t"


async def test_events_outside_their_block_say_so(fake):
    async with Client(fake) as client:
        with anyio.fail_after(10), pytest.raises(DefinitionError, match="with"):
            await anext(client.listen(tools_list_changed=True))


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"timeout": datetime.timedelta(seconds=5)}, "timeout="),
        ({"timeout": float("nan")}, "timeout="),
        ({"max_duration": "60"}, "max_duration="),
        ({"auth": ("user", "secret")}, "auth="),
        ({"headers": {"X-Key": None}}, "X-Key"),
        ({"headers": {"X-Key": "secret\u2026"}}, "X-Key"),
        ({"verify": "no-such-file.pem"}, "no-such-file.pem"),
    ],
)
def test_mistaken_option_is_named(options, says):
    with pytest.raises(DefinitionError, match=says) as caught:
        Client("https://127.0.0.1/mcp", **options)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("options", [{"a": 1}, {"timout": 5}, {"timeout": "5"}])
async def test_keyword_that_is_no_option_stops_the_call(options):
    async with Client(fake := Fake()) as client:
        with pytest.raises(DefinitionError, match=f"{min(options)}="):
            await client.call_tool("t", **options)
    assert not fake.count("tools/call")


async def test_request_for_input_that_holds_nothing_does_not_repeat_the_call():
    fake = Fake()
    fake.on["tools/call"] = lambda _: {"resultType": "input_required"}
    async with Client(fake) as client:
        with pytest.raises(InvalidResponseError, match="asks for input"):
            await client.call_tool("t")
    assert fake.count("tools/call") == 1


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_callback_whose_dialog_is_cancelled_does_not_cancel_the_caller(fake):
    async def ask(_):
        dialog = asyncio.Future()
        dialog.cancel()
        return await dialog

    fake.asks("elicitation/create", FORM)
    async with Client(fake, on_elicit=ask, timeout=10) as client:
        with pytest.raises(InvalidValueError, match="cancelled"):
            await client.call_tool("t")


async def test_server_that_is_stuck_at_its_start_is_quoted():
    code = "import sys; print('Waiting for a licence', file=sys.stderr); sys.stdin.read()"
    with pytest.raises(CallTimeoutError, match="Waiting for a licence"):
        await Client(Stdio(sys.executable, ["-S", "-c", code]), timeout=2).connect()


async def test_token_is_sent_without_the_white_space_around_it():
    with serving(Site()) as site:
        async with Client(site.url, auth="abc\n", headers={"X-Key": " def "}):
            [sent] = site.headers("server/discover")
    assert (sent["authorization"], sent["x-key"]) == ("Bearer abc", "def")


async def test_event_id_that_is_not_ascii_is_sent_back():
    def call(request):
        answers.append(event(request.response(text("resumed"))))
        request.stream(["id: é\nretry: 1\n\n".encode()])

    answers = []
    with serving(Site(handshake=True)) as site:
        site.raw["tools/call"] = call
        site.raw["GET"] = lambda got: (
            got.stream(answers) if "last-event-id" in got.headers else got.reply(405)
        )
        async with Client(site.url, revision=OLD) as client:
            assert (await client.call_tool("t")).content[0].text == "resumed"
    assert site.headers("GET")[-1]["last-event-id"].encode("latin-1") == "é".encode()


async def test_session_id_that_is_not_ascii_is_a_typed_error():
    with serving(Site(handshake=True)) as site:
        site.session = "é"
        with pytest.raises(MCPError, match="session"):
            await Client(site.url, revision=OLD).connect()


async def test_cookie_that_is_not_ascii_spoils_no_later_call():
    with serving(Site()) as site:
        site.raw["tools/call"] = lambda got: got.reply(200, got.response(text("a")), set_cookie="a=é")
        async with Client(site.url) as client:
            for _ in range(2):
                assert (await client.call_tool("t")).content[0].text == "a"


async def test_answer_that_is_not_http_does_not_put_the_urls_key_in_the_error():
    with serving(Site()) as site:
        site.raw["tools/call"] = lambda request: (request.wfile.write(b"Hello\r\n\r\n"), request.drop())
        async with Client(f"{site.url}?key=secret") as client:
            with pytest.raises(TransportError) as caught:
                await client.call_tool("t")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_closing_finishes_though_its_task_is_cancelled():
    before = asyncio.all_tasks()
    client = Client(raw("stubborn"))
    child = psutil.Process(int((await client.call_tool("pid")).content[0].text))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(client.aclose(), 0.1)
    await until(lambda: not child.is_running() and asyncio.all_tasks() <= before)


async def test_refusal_shows_the_message_of_its_json():
    with serving(Site()) as site:
        body = {"jsonrpc": "2.0", "error": {"code": -32600, "message": "Try /mcp"}}
        site.raw["tools/call"] = lambda request: request.reply(404, body)
        async with Client(site.url) as client:
            with pytest.raises(HTTPStatusError, match=r"404 .*/mcp: Try /mcp$"):
                await client.call_tool("t")


def acknowledgement(request):
    params = {**request.message["params"], "_meta": {SUBSCRIPTION: request.message["id"]}}
    return event({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params})


@pytest.mark.parametrize("opener", ["subscriptions/listen", "GET"])
async def test_stream_is_kept_while_it_has_comments_and_replaced_when_it_falls_silent(opener, over):
    silent = threading.Event()

    def chunks(request):
        is_first = len(site.headers(opener)) == 1
        yield b":\n\n" if opener == "GET" else acknowledgement(request)
        while not (is_first and silent.is_set()) and not over.wait(0.02):
            yield b": still here\n\n"
        over.wait()

    with serving(Site(handshake=opener == "GET")) as site:
        site.raw[opener] = lambda request: request.stream(chunks(request))
        client = Client(site.url, limits=Limits(keep_alive=0.25))
        async with client, client.listen(tools_list_changed=True) as events:
            await anyio.sleep(1.3)
            assert len(site.headers(opener)) == 1
            silent.set()
            with anyio.fail_after(20):
                assert (await anext(events)).method == "notifications/tools/list_changed"
        over.set()


async def test_server_that_never_sends_comments_is_given_ever_longer(over):
    def chunks(request):
        opened.append(datetime.datetime.now())
        yield acknowledgement(request)
        over.wait()

    opened = []
    with serving(Site()) as site:
        site.raw["subscriptions/listen"] = lambda request: request.stream(chunks(request))
        async with Client(site.url, limits=IMPATIENT) as client, client.listen(tools_list_changed=True):
            await until(lambda: len(opened) == 3)
        over.set()
    assert (opened[2] - opened[1]).total_seconds() >= 0.8


async def test_listener_learns_that_it_is_no_longer_let_in():
    def stream(request):
        if len(site.headers("GET")) > 1:
            return request.reply(401)
        entered.wait(20)
        site.raw["initialize"] = lambda request: request.reply(401)
        return request.stream([b":\n\n"])

    entered = threading.Event()
    with serving(Site(handshake=True)) as site:
        site.raw["GET"] = stream
        async with Client(site.url, revision=OLD) as client, client.listen(tools_list_changed=True) as events:
            entered.set()
            with anyio.fail_after(10), pytest.raises(HTTPStatusError, match="401"):
                async for _ in events:
                    pass


async def test_old_event_source_that_falls_silent_is_replaced(over):
    class EventSource(Site):
        def answer(self, request):
            if request.command == "GET":
                self.outbox = queue.Queue()
                return request.stream(self.events(self.outbox))
            if request.path == "/mcp":
                return request.reply(405)
            if "id" in request.message:
                self.outbox.put(event(request.response(self.run(request.message))))
            return request.reply(202)

        def events(self, outbox):
            yield b"event: endpoint\ndata: /messages\n\n"
            while not over.is_set():
                with suppress(queue.Empty):
                    yield outbox.get(timeout=0.05)

    with serving(EventSource(handshake=True)) as site:
        async with Client(site.url, limits=Limits(keep_alive=0.25), timeout=20) as client:
            await until(lambda: site.count("ping") > 2)
            assert site.count("initialize") == 2, "a quiet stream that answers pings is kept"
            site.outbox = queue.Queue()
            async with client.listen(tools_list_changed=True) as events:
                with anyio.fail_after(20):
                    await anext(events)
            assert (await client.call_tool("t")).content[0].text == "t"
        over.set()
