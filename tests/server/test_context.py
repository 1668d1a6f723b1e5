from tests.server.peer import KEY, HTTPPeer, unique, until
from tests.server.ways import both_eras


def test_a_handler_knows_its_caller_and_the_lifespan(peer):
    about = peer.value("about", meta={"example.com/note": [1]})
    assert (about.pop("host") is not None) == isinstance(peer, HTTPPeer)
    known = {"lifespan": "pool", "client": "peer", "samples": True, "method": "tools/call", "note": [1]}
    assert about == {"revision": peer.revision, **known}


def test_progress_is_sent_on_request_and_only_rises(peer):
    peer.call("report", steps=[1])
    assert peer.received("progress") == []
    peer.call("report", steps=[0, 2.5, 2.5, 1, 3], meta={"progressToken": 0})
    sent = peer.received("progress")
    assert [each["progress"] for each in sent] == [0, 2.5, 3]
    message = {"message": "Working"} if peer.revision >= "2025-03" else {}
    assert sent[0] == {"progressToken": 0, "progress": 0, "total": 10, **message}
    peer.call("report_from_thread", meta={"progressToken": "a"})
    assert peer.received("progress") == [{"progressToken": "a", "progress": 1}]


def test_logs_follow_the_callers_level(peer):
    error = {"level": "error", "data": {"day": "2030-01-02"}, "logger": "db"}
    for level, expected in (("debug", [{"level": "debug", "data": "fine print"}, error]), ("info", [error])):
        if not peer.is_modern:
            peer.request("logging/setLevel", {"level": level})
            assert peer.value("journal", tag="levels")[-1] == level
        peer.call("chatter", meta={KEY + "logLevel": level} if peer.is_modern else None)
        assert peer.received("message") == expected
    if peer.is_modern:
        peer.call("chatter")
        assert peer.received("message") == []
        assert peer.refusal("tools/list", meta={KEY + "logLevel": "loud"}).code == -32602


def test_a_cancelled_handler_stops_and_nothing_more_is_sent(peer):
    for name in ("wait", "poll"):
        tag = unique()
        id = peer.start("tools/call", {"name": name, "arguments": {"tag": tag}}, {"progressToken": 1})
        until(lambda tag=tag: peer.value("journal", tag=tag) == ["started"])
        peer.cancel(id)
        until(lambda tag=tag: peer.value("journal", tag=tag) == ["started", "stopped"])
    assert peer.value("add", a=1) == 11
    assert peer.strays() == []


@both_eras
def test_a_cancellation_of_nothing_is_ignored(peer):
    for params in ({"requestId": 10**9}, {"requestId": None}, {"requestId": [1]}, {}):
        peer.notify("notifications/cancelled", params)
    assert peer.value("add", a=1) == 11
    assert [each for each in peer.inbox if "id" in each] == []


@both_eras
def test_calls_run_side_by_side(peer):
    slow = peer.start_call("wait", tag=(tag := unique()))
    ids = [peer.start_call("echo", text=str(number)) for number in range(20)]
    assert [peer.response(id)["result"]["content"][0]["text"] for id in ids] == list(map(str, range(20)))
    until(lambda: peer.value("journal", tag=tag))
    peer.cancel(slow)
