"""Each bound in `Limits` that a server applies."""

import dataclasses
import json
import threading
import time

import pytest

from mcploom import Limits, Server
from mcploom.errors import DefinitionError
from tests.server import subject
from tests.server.misbehaving import nested
from tests.server.peer import NEW, OLD, PATIENCE, HTTPPeer, accept, text_of, unique, until
from tests.server.serving import connected, in_thread
from tests.support.needs import ROOT

eras = pytest.mark.parametrize("revision", [OLD, NEW])
transports = pytest.mark.parametrize("transport", ["memory", "http"])
LISTEN = {"notifications": {"toolsListChanged": True}}
ROOTS = {"roots": [{"uri": "file:///a"}]}


def limited(revision=NEW, transport="memory", **limits):
    return connected(subject.build(shutdown_grace=0, **limits), revision, transport)


def test_every_limit_is_in_the_manual():
    page = (ROOT / "docs" / "limits.md").read_text()
    assert [field.name for field in dataclasses.fields(Limits) if f"| `{field.name}` |" not in page] == []


@pytest.mark.parametrize("wrong", [{"max_threads": 0}, {"keep_alive": -1}, {"max_depth": "9"}])
def test_a_limit_that_cannot_work_is_refused(wrong):
    with pytest.raises(DefinitionError, match=next(iter(wrong))):
        Server("a", limits=Limits(**wrong))


@eras
@transports
def test_max_message_size_holds_both_ways(revision, transport):
    with limited(revision, transport, max_message_size=5000) as peer:
        assert len(peer.text("text_of_size", size=4000)) == 4000
        assert "max_message_size" in peer.failure("text_of_size", size=5000)
        assert "max_message_size" in peer.refusal("resources/read", {"uri": "notes://file"}).message
        peer.start_call("echo", text="x" * 5000)
        assert "max_message_size" in peer.wait(lambda each: "error" in each)["error"]["message"]


def test_max_message_size_holds_for_the_response_to_a_batch():
    with limited("2025-03-26", max_message_size=5000) as peer:
        calls = [
            peer.message("tools/call", {"name": "text_of_size", "arguments": {"size": 3000}}) for _ in "ab"
        ]
        peer.send(calls)
        (refused,) = [each for each in (peer.response(call["id"]) for call in calls) if "error" in each]
        assert "max_message_size" in refused["error"]["message"]


@transports
def test_max_depth(transport):
    with limited(NEW, transport, max_depth=10) as peer:
        assert peer.value("loose", anything=nested(6))["anything"] == nested(6)
        peer.start_call("loose", anything=nested(7))
        assert "limit of 10 levels" in peer.wait(lambda each: "error" in each)["error"]["message"]


def test_max_input_rounds():
    with limited(OLD, max_input_rounds=3) as peer:
        assert peer.text("by_hand", rounds=3, answers=[ROOTS] * 3) == "file:///a"
        assert "max_input_rounds" in peer.failure("by_hand", rounds=9, answers=[ROOTS] * 9)


@eras
@transports
def test_max_in_flight(revision, transport):
    with limited(revision, transport, max_in_flight=2) as peer:
        peer.listen(toolsListChanged=True)
        journal = subject.JOURNAL[tag := unique()]
        ids = [peer.start_call("wait", tag=tag) for _ in range(2)]
        until(lambda: len(journal) == 2)
        assert "max_in_flight" in peer.refusal("tools/list").message
        peer.cancel(ids[0])
        until(lambda: "stopped" in journal)
        assert peer.value("add", a=1) == 11


def test_max_threads_makes_calls_wait_and_counts_abandoned_ones():
    server, gate, entered = Server("a", limits=Limits(max_threads=2, max_parked=2)), threading.Event(), []

    @server.tool
    def hold() -> None:
        entered.append(None)
        gate.wait(PATIENCE)

    with connected(server) as peer:
        ids = [peer.start_call("hold") for _ in range(4)]
        until(lambda: len(entered) == 2)
        assert (list(peer.tools()), len(entered)) == (["hold"], 2)
        for id in ids[:2]:
            peer.cancel(id)
        until(lambda: len(entered) == 4)
        peer.cancel(ids[2])
        assert "max_threads" in peer.refusal("tools/call", {"name": "hold"}).message
        gate.set()
        assert "result" in peer.response(ids[3])


@eras
def test_plain_functions_that_wait_for_the_user_do_not_hold_up_the_others(revision):
    with limited(revision, max_threads=2) as peer:
        for _ in range(2):
            peer.start_call("ask_from_thread", tag=unique())
            peer.wait(lambda each: "elicitation/create" in json.dumps(each))
        assert peer.text("echo", text="served") == "served"


def test_max_parked():
    with limited(max_parked=1) as peer:
        params = {"name": "interview", "arguments": {"tag": (tag := unique())}}
        parked = peer.response(peer.start("tools/call", params))["result"]
        assert "max_parked" in peer.refusal("tools/call", params).message
        until(lambda: subject.JOURNAL[tag] == ["ran", "ran", "left"])
        answer = dict.fromkeys(parked["inputRequests"], {"action": "cancel"})  # noqa: RUF024
        peer.request(
            "tools/call", {**params, "requestState": parked["requestState"], "inputResponses": answer}
        )
        assert peer.text("interview", tag=tag, answers=[{"action": "cancel"}]) == "cancel"


@eras
@pytest.mark.parametrize("name", ["interview", "ask_from_thread"])
def test_input_timeout_ends_a_call_that_gets_no_answer(revision, name):
    with limited(revision, input_timeout=0.05) as peer:
        params = {"name": name, "arguments": {"tag": (tag := unique())}}
        result = peer.response(peer.start("tools/call", params))["result"]
        until(lambda: "left" in subject.JOURNAL[tag])
        if peer.is_modern:
            time.sleep(0.05)
            assert (
                "input_timeout"
                in peer.refusal("tools/call", params | {"requestState": result["requestState"]}).message
            )
        else:
            assert "input_timeout" in text_of(result)


@eras
def test_a_tools_timeout_does_not_count_the_users_time(revision):
    server = subject.build()

    @server.tool(timeout=0.5)
    async def patient(ctx: subject.Context) -> str:
        return (await ctx.elicit("Well?")).action

    def slowly():
        time.sleep(0.6)
        yield accept()

    with connected(server, revision) as peer:
        assert peer.text("patient", answers=slowly()) == "accept"


@transports
def test_max_listeners(transport):
    with limited(NEW, transport, max_listeners=1) as peer:
        stop = peer.listen(toolsListChanged=True)
        assert "max_listeners" in peer.refusal("subscriptions/listen", LISTEN).message
        stop()

        def is_granted():
            peer.start("subscriptions/listen", LISTEN)
            return "method" in peer.wait(lambda each: True)

        until(is_granted)


@eras
def test_max_subscriptions(revision):
    with limited(revision, max_subscriptions=2) as peer:
        peer.listen(resourceSubscriptions=["notes://a", "notes://b"])
        if peer.is_modern:
            wanted = {"notifications": {"resourceSubscriptions": [f"notes://{n}" for n in range(3)]}}
            assert "max_subscriptions" in peer.refusal("subscriptions/listen", wanted).message
        else:
            assert "max_subscriptions" in peer.refusal("resources/subscribe", {"uri": "notes://c"}).message


def test_repeats_in_a_subscription_do_not_hide_a_resource_from_the_check_of_scopes():
    server = Server("a", limits=Limits(max_subscriptions=2))
    server.add_resource("notes://secret", "text", scopes=["read"])
    with connected(server, NEW, "http") as peer:
        wanted = {"resourceSubscriptions": ["notes://a", "notes://a", "notes://secret"]}
        assert peer.refusal("subscriptions/listen", {"notifications": wanted}).code == -31403


@eras
def test_a_listener_that_never_reads_is_dropped_and_others_go_on(revision, caplog):
    uri = "notes://" + "x" * 2000
    with (
        limited(revision, "http", max_backlog=50) as peer,
        HTTPPeer(peer.url, revision, listens=False) as deaf,
    ):
        wanted = {"notifications": {"resourceSubscriptions": [uri]}}
        if not deaf.is_modern:
            deaf.listen(resourceSubscriptions=[uri])
        opening = ("POST", deaf.message("subscriptions/listen", wanted)) if deaf.is_modern else ("GET",)
        with deaf.exchange(*opening):
            peer.listen(resourceSubscriptions=["notes://other"])
            until(lambda: peer.call("touch", uri=uri, times=100) and "max_backlog" in caplog.text)
        peer.call("touch", uri="notes://other")
        assert peer.notification("resources/updated")["uri"] == "notes://other"


def test_a_burst_past_max_backlog_is_merged_for_a_listener_that_reads():
    with limited(max_backlog=5) as peer:
        peer.listen(resourceSubscriptions=["notes://a", "notes://b"])
        peer.call("touch", uri="notes://a", times=1000)
        peer.call("touch", uri="notes://b")
        peer.wait(lambda each: each["params"]["uri"] == "notes://b")
        assert len(peer.received("resources/updated")) == 6


def is_alive(peer):
    with peer.exchange("POST", peer.message("ping")) as exchange:
        return exchange.status == 200


def test_max_sessions_closes_the_longest_idle_and_never_a_busy_one():
    with in_thread(subject.build(max_sessions=2).asgi()) as origin:
        first, second, third = (HTTPPeer(f"{origin}/mcp", OLD, listens=False) for _ in range(3))
        first.open(), second.open(), first.request("ping"), third.open()
        assert [is_alive(each) for each in (first, second, third)] == [True, False, True]
        with first.exchange("GET"), third.exchange("GET"), pytest.raises(Exception, match="max_sessions"):
            HTTPPeer(first.url, OLD).open()


def test_session_timeout_spares_a_session_with_an_open_stream():
    with limited(OLD, "http", session_timeout=0.5) as listening:
        idle = HTTPPeer(listening.url, OLD, listens=False).open()
        until(lambda: time.sleep(0.7) or not is_alive(idle))
        assert is_alive(listening)


def test_max_replay_size():
    with limited(OLD, "http", max_replay_size=1000) as peer:
        call = peer.message(
            "tools/call", {"name": "report", "arguments": {"steps": [*range(50)]}}, {"progressToken": 1}
        )
        with peer.exchange("POST", call) as stream:
            ids = [event["id"] for event in stream.events()]
        with peer.exchange("GET", None, {"Last-Event-ID": ids[-3]}) as resumed:
            assert [event["id"] for event in resumed.events() if event.get("data")] == ids[-2:]
        assert (
            "max_replay_size"
            in peer.exchange("GET", None, {"Last-Event-ID": ids[1]}).json()["error"]["message"]
        )


@eras
def test_a_quiet_stream_carries_comments(revision):
    with limited(revision, "http", keep_alive=0.05) as peer:
        openings = [("POST", peer.message("tools/call", {"name": "wait", "arguments": {"tag": ""}}))]
        openings += [("POST", peer.message("subscriptions/listen", LISTEN)) if peer.is_modern else ("GET",)]
        for opening in openings:
            with peer.exchange(*opening) as stream:
                comments = (event for event in stream.events() if "" in event)
                assert [next(comments), next(comments)] == [{"": "keep-alive"}] * 2
