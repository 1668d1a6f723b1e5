"""Deadlines, progress, questions, negotiation and subscriptions, against a scripted server in both eras."""

import json
import time

import anyio
import pytest

from mcploom import types
from mcploom.client import Client
from mcploom.errors import (
    CallTimeoutError,
    InvalidParamsError,
    InvalidResponseError,
    InvalidValueError,
    LimitError,
    MethodNotFoundError,
    ResourceNotFoundError,
    TransportError,
    UnsupportedProtocolVersionError,
)
from mcploom.limits import Limits
from mcploom_protocol import REVISIONS
from tests.client.fakes import CAPABILITIES, NEW, OLD, Fake, Refusal, text, tool, until
from tests.support.official import check_message

pytestmark = pytest.mark.anyio

FIELDS = {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}}
FORM = {"message": "Who?", "requestedSchema": {"type": "object", "properties": FIELDS, "required": ["name"]}}
SAMPLE = {"messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}], "maxTokens": 5}
ADA = {"action": "accept", "content": {"name": "Ada"}}


def refuse(*error):
    def handler(_):
        raise Refusal(*error)

    return handler


async def answer_of(client):
    return json.loads((await client.call_tool("ask")).content[0].text)


@pytest.mark.parametrize("revision", REVISIONS)
async def test_every_message_is_valid_for_the_pinned_revision(revision):
    fake = Fake(handshake=revision != NEW)
    fake.on["resources/read"] = lambda _: {"contents": []}
    fake.on["prompts/get"] = lambda _: anyio.sleep_forever()
    fake.asks("roots/list", {})
    options = {"on_elicit": print, "on_sample": print, "roots": ["."], "on_log": print}
    async with Client(fake, revision=revision, **options) as client:
        assert (client.revision, client.server_info.name) == (revision, "fake")
        await client.ping()
        await client.call_tool("ask", {"a": None}, meta={"com.example/key": 1})
        await client.read_resource("file:///a")
        await client.roots_list_changed()
        async with client.listen(tools_list_changed=True, resource_subscriptions=["file:///a"]):
            with pytest.raises(CallTimeoutError):
                await client.get_prompt("slow", timeout=0.01)
    assert fake.count("notifications/cancelled")
    for message in fake.seen:
        check_message(revision, message, message.get("method", "roots/list"))


async def test_unsupported_revision_is_retried_with_one_that_both_have():
    fake = Fake(handshake=True)
    fake.on["server/discover"] = refuse(-32022, "no", {"supported": ["2025-03-26", "2099-01-01"]})
    async with Client(fake) as client:
        assert client.revision == "2025-03-26"
    with pytest.raises(UnsupportedProtocolVersionError, match="2099-01-01"):
        await Client(fake, revision=NEW).connect()


async def test_pinned_revision_is_not_traded_for_another():
    fake = Fake(handshake=True)
    initialize = fake.on["initialize"]
    fake.on["initialize"] = lambda _: initialize({"protocolVersion": "2024-11-05"})
    with pytest.raises(UnsupportedProtocolVersionError, match="2024-11-05"):
        await Client(fake, revision=OLD).connect()


async def test_deadline_cancels_the_request(fake):
    fake.on["tools/call"] = lambda _: anyio.sleep_forever()
    async with Client(fake) as client:
        await client.list_tools()
        with pytest.raises(CallTimeoutError, match=r"tools/call.*0\.2 s"):
            await client.call_tool("slow", timeout=0.2)
    [call] = [each for each in fake.seen if each["method"] == "tools/call"]
    assert fake.params("notifications/cancelled")[0]["requestId"] == call["id"]


async def test_progress_restarts_the_deadline_up_to_the_longest_duration(fake):
    async def work(params):
        for step in range(30):
            await fake.progress(params, step)
            await anyio.sleep(0.04)
        return text("done")

    fake.on["tools/call"], reports = work, []
    async with Client(fake) as client:
        await client.call_tool("work", timeout=0.8, on_progress=reports.append)
        assert [each.progress for each in reports] == list(range(30))
        with pytest.raises(CallTimeoutError, match="max_duration"):
            await client.call_tool("work", max_duration=0.1)


async def test_failing_progress_callback_ends_its_call_only(fake):
    async def work(params):
        await fake.progress(params, 1)
        return text("done")

    fake.on["tools/call"] = work
    async with Client(fake) as client:
        with pytest.raises(ZeroDivisionError):
            await client.call_tool("work", on_progress=lambda _: 1 / 0)
        assert await client.call_tool("work")


async def test_closing_fails_open_calls_and_cancels_them(fake):
    async def call():
        with pytest.raises(TransportError, match="closed"):
            await client.call_tool("slow")

    fake.on["tools/call"] = lambda _: anyio.sleep_forever()
    async with anyio.create_task_group() as calls, Client(fake) as client:
        calls.start_soon(call)
        await until(lambda: fake.count("tools/call"))
    assert fake.count("notifications/cancelled") == 1


async def test_capabilities_follow_the_callbacks(fake):
    async def declared(**options):
        async with Client(fake, **options):
            pass
        opener = fake.params("initialize" if fake.handshake else "server/discover")[-1]
        return set(opener["capabilities"] if fake.handshake else opener["_meta"][CAPABILITIES])

    assert await declared() <= {"extensions"}
    assert await declared(on_elicit=print) - {"extensions"} == {"elicitation"}
    assert await declared(on_sample=print, roots=[]) - {"extensions"} == {"sampling", "roots"}


async def test_elicitation_fills_defaults_and_stops_the_clock(fake):
    def slowly(params):
        assert params.message == "Who?"
        time.sleep(1)
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    fake.asks("elicitation/create", FORM)
    async with Client(fake, on_elicit=slowly, timeout=0.7) as client:
        assert (await answer_of(client))["content"] == {"name": "Ada", "age": 30}


async def test_sampling_and_roots(fake, tmp_path):
    async def sample(params):
        return {"role": "assistant", "model": "m", "content": params.messages[0].content}

    async with Client(fake, on_sample=sample, roots=[tmp_path]) as client:
        fake.asks("sampling/createMessage", SAMPLE)
        assert (await answer_of(client))["content"]["text"] == "Hi"
        fake.asks("roots/list", {})
        assert (await answer_of(client))["roots"][0]["uri"] == tmp_path.as_uri()


@pytest.mark.parametrize(
    ("callback", "error", "says"),
    [
        (lambda _: 1 / 0, ZeroDivisionError, "division"),
        (lambda _: {"action": "maybe"}, InvalidValueError, "action"),
        (lambda _: None, InvalidValueError, "on_elicit"),
        (lambda _: {"action": "accept", "content": {"name": 5}}, InvalidValueError, "name"),
    ],
)
async def test_fault_of_a_callback_comes_out_of_the_call(fake, callback, error, says):
    fake.asks("elicitation/create", FORM)
    async with Client(fake, on_elicit=callback) as client:
        with pytest.raises(error, match=says):
            await client.call_tool("ask")


async def test_question_without_a_callback_names_the_option():
    fake = Fake()
    fake.asks("elicitation/create", FORM)
    async with Client(fake) as client:
        with pytest.raises(MethodNotFoundError, match="on_elicit="):
            await client.call_tool("ask")


async def test_rounds_are_bounded_and_each_echoes_only_the_latest_state():
    fake = Fake()
    asked = {
        "resultType": "input_required",
        "inputRequests": {"q": {"method": "elicitation/create", "params": FORM}},
    }
    replies = iter(
        [asked | {"requestState": "one"}, asked, {"resultType": "input_required", "requestState": ""}, asked]
    )
    fake.on["tools/call"] = lambda _: next(replies)
    async with Client(fake, on_elicit=lambda _: ADA, limits=Limits(max_input_rounds=3)) as client:
        with pytest.raises(LimitError, match="more than 3"):
            await client.call_tool("ask")
    sent = [(each.get("requestState"), "inputResponses" in each) for each in fake.params("tools/call")]
    assert sent == [(None, False), ("one", True), (None, True), ("", False)]


async def test_log_messages_reach_the_callback_in_order(fake):
    async def on_log(params):
        await anyio.sleep(0.01 if params.data == 0 else 0)
        heard.append(params.data)

    heard = []
    async with Client(fake, on_log=on_log, log_level="debug") as client:
        for number in range(3):
            await fake.send(method="notifications/message", params={"level": "info", "data": number})
        await client.set_level("error")
        await client.list_tools()
    assert heard == [0, 1, 2]
    if fake.handshake:
        assert [each["level"] for each in fake.params("logging/setLevel")] == ["debug", "error"]
    else:
        assert fake.params("tools/list")[0]["_meta"]["io.modelcontextprotocol/logLevel"] == "error"


async def test_errors_are_typed(fake):
    fake.on["tools/call"] = refuse(-32602, "Unknown tool", {"nearest": "add"})
    fake.on["resources/read"] = refuse(-32002 if fake.handshake else -32602, "Gone")
    async with Client(fake) as client:
        with pytest.raises(InvalidParamsError, match="Unknown tool") as caught:
            await client.call_tool("ad")
        assert caught.value.data == {"nearest": "add"}
        with pytest.raises(ResourceNotFoundError, match="Gone"):
            await client.read_resource("file:///a")


async def test_any_method_can_be_sent(fake):
    fake.on["vendor/double"] = lambda params: {"n": params["n"] * 2}
    async with Client(fake) as client:
        assert await client.request("vendor/double", {"n": 2**70}) == {"n": 2**71}
        await client.notify("vendor/note", {"n": 1})
        with pytest.raises(InvalidValueError, match="NaN"):
            await client.call_tool("add", {"n": float("nan")})
    assert fake.params("vendor/note") == [{"n": 1}]
    assert not fake.count("tools/call")


async def test_structured_results_are_checked_without_listing_first(fake):
    schema = {"type": ["object", "null"], "properties": {"n": {"type": "integer"}}}
    fake.on["tools/list"] = lambda _: {"tools": [tool("t", outputSchema=schema)]}
    fake.on["tools/call"] = lambda params: {"content": [], **params["arguments"]}
    async with Client(fake) as client:
        assert (await client.call_tool("t", {"structuredContent": {"n": 1}})).structured_content == {"n": 1}
        assert (await client.call_tool("t", {"structuredContent": None})).to_wire()[
            "structuredContent"
        ] is None
        assert (await client.call_tool("t", {"isError": True})).is_error
        assert fake.count("tools/list") == 1
        with pytest.raises(InvalidResponseError, match=r"n: .*integer"):
            await client.call_tool("t", {"structuredContent": {"n": "1"}})
        with pytest.raises(InvalidResponseError, match="no structuredContent"):
            await client.call_tool("t", {})
        schema["properties"]["n"]["type"] = "string"
        assert await client.call_tool("t", {"structuredContent": {"n": "1"}})


async def test_tool_is_called_though_the_list_fails(fake):
    fake.on["tools/list"] = refuse(-32603)
    async with Client(fake) as client:
        assert [(await client.call_tool("t")).content[0].text for _ in range(2)] == ["t", "t"]
    assert fake.count("tools/list") == 1


async def test_listening_yields_what_was_asked_for(fake):
    watch = {"tools_list_changed": True, "prompts_list_changed": True, "resource_subscriptions": ["a://b"]}
    async with Client(fake) as client:
        async with client.listen(**watch) as events:
            assert events.accepted.to_wire() == {"toolsListChanged": True, "resourceSubscriptions": ["a://b"]}
            await fake.send(method="notifications/resources/list_changed")
            await fake.send(method="notifications/resources/updated", params={"uri": "a://other"})
            await fake.change("resources/updated", uri="a://b/inside")
            await fake.change("tools/list_changed")
            assert (await anext(events)).params.uri == "a://b/inside"
            assert isinstance(await anext(events), types.ToolListChangedNotification)
        await until(
            lambda: fake.count("resources/unsubscribe" if fake.handshake else "notifications/cancelled")
        )


async def test_closing_the_client_ends_the_events(fake):
    async with Client(fake) as client, client.listen(tools_list_changed=True) as events:
        await client.aclose()
        assert [each async for each in events] == []


async def test_reader_that_falls_behind_learns_of_everything_watched(fake):
    async with (
        Client(fake, limits=Limits(max_backlog=5)) as client,
        client.listen(tools_list_changed=True, resources_list_changed=True) as events,
    ):
        await fake.change("resources/list_changed")
        for _ in range(100):
            await fake.change("tools/list_changed")
        await client.aclose()
        heard = [each.method async for each in events]
    assert len(heard) <= 5
    assert "notifications/resources/list_changed" in heard


async def test_subscription_that_the_server_ends_is_made_again():
    fake = Fake()
    async with Client(fake) as client, client.listen(tools_list_changed=True) as events:
        await fake.send(id=fake.subscriptions.popitem()[0], result={"resultType": "complete"})
        assert (await anext(events)).method == "notifications/tools/list_changed"
        fake.on["subscriptions/listen"] = refuse(-32602, "No more")
        await fake.send(
            method="notifications/cancelled", params={"requestId": fake.subscriptions.popitem()[0]}
        )
        with pytest.raises(InvalidParamsError, match="No more"):
            await anext(events)
