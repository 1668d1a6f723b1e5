"""HTTP for the revisions that open with `initialize`: sessions, the GET stream and resumption."""

import json

import pytest

from tests.server.peer import OLD, HTTPPeer, text_of, unique, until
from tests.server.ways import only

sessions = only(until=OLD, over=("http",))
primed = only(since=OLD, until=OLD, over=("http",))


@pytest.fixture
def peer(world, way):
    with HTTPPeer(world.url(way[1]), way[0], listens=False) as peer:
        yield peer


def status(peer, verb, headers=None):
    with peer.exchange(verb, peer.message("ping") if verb == "POST" else None, headers) as exchange:
        return exchange.status


def messages(exchange):
    return (json.loads(event["data"]) for event in exchange.events() if event.get("data"))


@sessions
def test_a_request_needs_a_live_session(peer):
    assert len(peer.session) >= 32
    assert status(peer, "POST") == status(peer, "POST", {"MCP-Protocol-Version": None}) == 200
    assert status(peer, "POST", {"MCP-Protocol-Version": "1999-01-01"}) == 400
    assert status(peer, "POST", {"Mcp-Session-Id": None}) == 400
    assert [status(peer, verb, {"Mcp-Session-Id": "other"}) for verb in ("POST", "GET", "DELETE")] == [
        404
    ] * 3
    assert status(peer, "GET", {"Accept": "application/json"}) == 406


@sessions
def test_delete_ends_the_session_its_streams_and_its_calls(peer, world, way):
    peer.start_call("wait", tag=(tag := unique()))
    until(lambda: peer.value("journal", tag=tag))
    with peer.exchange("GET") as stream:
        assert status(peer, "DELETE") == 200
        assert list(messages(stream)) == []
    assert status(peer, "POST") == 404
    assert world.peer(*way).value("journal", tag=tag) == ["started", "stopped"]


@primed
def test_an_initialize_that_fails_opens_no_session(peer):
    refused = peer.exchange("POST", peer.message("initialize"), {"Mcp-Session-Id": None})
    assert (refused.headers["Mcp-Session-Id"], refused.json()["error"]["code"]) == (None, -32602)


@sessions
def test_changes_wait_for_the_get_stream_and_the_newest_one_gets_them(peer):
    peer.listen(resourceSubscriptions=[uri := f"notes://{unique()}"])
    peer.call("touch", uri=uri, times=3)
    with peer.exchange("GET") as first:
        assert next(messages(first))["params"] == {"uri": uri}
        with peer.exchange("GET") as second:
            peer.call("touch", uri=uri)
            assert next(messages(second))["params"] == {"uri": uri}


@sessions
def test_a_lost_stream_is_resumed_and_its_call_goes_on(peer):
    call = peer.message("tools/call", {"name": "roots"})
    with peer.exchange("POST", call) as lost:
        event = next(event for event in lost.events() if event.get("data"))
    answer = {"roots": [{"uri": "file:///a"}]}
    peer.send({"jsonrpc": "2.0", "id": json.loads(event["data"])["id"], "result": answer})
    for _ in range(2):
        with peer.exchange("GET", None, {"Last-Event-ID": event["id"]}) as resumed:
            (response,) = messages(resumed)
        assert (response["id"], text_of(response["result"])) == (call["id"], '["file:///a"]')


@primed
def test_the_get_stream_is_resumed_where_it_was(peer):
    peer.listen(resourceSubscriptions=(uris := [f"notes://{unique()}" for _ in range(3)]))
    with peer.exchange("GET") as lost:
        for uri in uris[:2]:
            peer.call("touch", uri=uri)
        seen = next(event for event in lost.events() if event.get("data"))
    peer.call("touch", uri=uris[2])
    with peer.exchange("GET", None, {"Last-Event-ID": seen["id"]}) as resumed:
        rest = messages(resumed)
        assert [next(rest)["params"]["uri"] for _ in range(2)] == uris[1:]


@primed
def test_a_handler_may_free_the_connection(peer):
    with peer.exchange(
        "POST", peer.message("tools/call", {"name": "interrupted"}, {"progressToken": 1})
    ) as first:
        priming, progress = first.events()
    assert (priming["data"], int(priming["retry"]) > 0) == ("", True)
    with peer.exchange("GET", None, {"Last-Event-ID": progress["id"]}) as resumed:
        later, response = messages(resumed)
    assert (later["params"]["progress"], text_of(response["result"])) == (2, "resumed")
    for unknown in ("nonsense", "999-1", progress["id"] + "000", progress["id"].replace("-", "--")):
        assert status(peer, "GET", {"Last-Event-ID": unknown}) == 400


@only(until="2025-06-18", over=("http",))
def test_a_client_that_would_not_come_back_keeps_its_connection(peer):
    assert peer.text("interrupted") == "resumed"
