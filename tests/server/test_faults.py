"""Whatever a handler raises or returns and a peer sends, there is one answer, and the server goes on."""

import json
import re
from urllib.parse import quote

import pytest

from tests.server.misbehaving import EXCEPTIONS, SECRET, UNSENDABLE
from tests.server.peer import KEY, NEW, HTTPPeer, text_of, unique, until
from tests.server.ways import both_eras, modern, older, only


@pytest.fixture(autouse=True)
def goes_on(peer):
    yield
    assert peer.value("add", a=1, b=2) == 3


def other_refusals(peer, name, kind):
    """The same function as a prompt, a resource and a custom method."""
    yield peer.refusal("prompts/get", {"name": name, "arguments": {"kind": kind}})
    yield peer.refusal("resources/read", {"uri": f"{name.replace('_', '-')}://{quote(kind)}"})
    yield peer.refusal(f"test/{name}", {"kind": kind})


def error_for(peer, data, message=None):
    peer.write(data, message)
    return peer.wait(lambda each: "error" in each)


def call_with(peer, raw_value):
    """A call of `loose` whose argument is JSON text that Python would not write."""
    message = peer.message("tools/call", {"name": "loose", "arguments": {"anything": "HERE"}})
    return json.dumps(message).encode().replace(b'"HERE"', raw_value), message


def test_an_exception_is_logged_and_the_peer_gets_a_reference(peer, server_log):
    text = peer.failure("fail", kind="plain")
    assert SECRET not in text
    assert re.search(r"reference (\w+)", text)[0] in server_log()
    assert f"password={SECRET}" in server_log()


@both_eras
@pytest.mark.parametrize("kind", EXCEPTIONS)
def test_no_exception_ends_more_than_its_call(peer, kind):
    for name in ("fail", "fail_in_thread", "fail_with_context"):
        assert re.fullmatch(r"Internal error\..* reference \w+\.", peer.failure(name, kind=kind))
    for error in other_refusals(peer, "fail", kind):
        assert (error.code, SECRET in error.message, error.data) == (-32603, False, None)


def test_errors_that_are_meant_for_the_peer_reach_it(peer):
    for kind in ("tool", "grouped", "surrogate"):
        assert peer.failure("fail", kind=kind).startswith("Out of stock")
    error = peer.refusal("tools/call", {"name": "fail", "arguments": {"kind": "protocol"}})
    assert (error.code, error.message, error.data) == (4000, "No", {"why": "because"})
    assert peer.refusal("test/fail", {"kind": "odd data"}).code == -32603
    assert peer.refusal("resources/read", {"uri": "fail://not%20found"}).data == {"uri": "notes://gone"}


@only(eras=True, over=("memory", "http"))
@pytest.mark.parametrize("kind", UNSENDABLE)
def test_what_json_cannot_carry_is_an_error(peer, kind):
    assert "cannot be sent" in peer.failure("give", kind=kind)
    assert [error.code for error in other_refusals(peer, "give", kind)] == [-32603] * 3


@both_eras
def test_a_ready_made_result_is_checked_too(peer):
    for kind in ("nan", "nan in a model", "object", "surrogate", "circular", "deep"):
        assert peer.failure("give_ready_made", kind=kind)


def test_a_wrong_result_is_located(peer):
    assert "a[1] is NaN" in peer.failure("give", kind="nan")
    for how, place in (("dict", "[1].sku"), ("instance", "[1].quantity"), ("none", "[1]")):
        assert f"{place}: " in peer.failure("break_schema", how=how)


@both_eras
def test_a_custom_result_must_be_a_result(peer):
    assert peer.refusal("test/odd_meta").code == -32603


@only(over=("stdio",))
def test_output_of_a_tool_goes_to_stderr(peer, server_log):
    assert peer.text("be_noisy", tag=(tag := unique())) == ""
    assert all(line in server_log() for line in (f"print {tag}", f"descriptor {tag}", f"child {tag} ''"))


def test_what_is_not_json(peer):
    cut, _ = call_with(peer, b"1")
    odd = [call_with(peer, raw)[0] for raw in (b'"\xe9"', b"NaN", b'"\\ud800"', b"9" * 5000)]
    for data in (b"hello", b"\xff\xfe{\0}\0", cut[:-1], cut + b"x", *odd):
        assert error_for(peer, data)["error"]["code"] == -32700
        assert not isinstance(peer, HTTPPeer) or peer.statuses[-1] == 400


@both_eras
def test_a_number_too_large_for_a_float_does_not_reach_the_handler_as_infinity(peer):
    data, message = call_with(peer, b"1e999")
    peer.write(data, message)
    assert "anything is NaN or infinite" in text_of(peer.response(message["id"])["result"])
    data, message = call_with(peer, b"1e999")
    peer.write(data.replace(b'"anything"', b'"ratio"'), message)
    assert "ratio is NaN or infinite" in text_of(peer.response(message["id"])["result"])
    assert "ratio: " in peer.failure("loose", ratio="1e999")


def test_what_is_not_a_request(peer):
    good = peer.message("tools/list")
    broken = [{**good, "id": id} for id in (None, 1.5, True, [1], {})]
    broken += [
        {**good, "jsonrpc": "1.0"},
        {**good, "method": 5},
        {"jsonrpc": "2.0", "id": 1},
        [],
        5,
        None,
        "a",
    ]
    for message in broken:
        assert error_for(peer, json.dumps(message).encode(), good)["error"]["code"] == -32600


def test_a_batch_is_legal_in_one_revision(peer):
    calls = [peer.message("tools/call", {"name": "add", "arguments": {"a": a}}) for a in (1, 2)]
    peer.send([*calls, {"jsonrpc": "2.0", "method": "notifications/unknown"}, 5])
    assert peer.wait(lambda each: "error" in each)["error"]["code"] == -32600
    if peer.revision == "2025-03-26":
        assert [text_of(peer.response(each["id"])["result"]) for each in calls] == ["11", "12"]
    assert peer.strays() == []


def test_wrong_params_and_unknown_methods(peer):
    for params in ({}, {"name": 5}, {"name": "add", "arguments": [1]}, {"name": "add", "arguments": "{}"}):
        assert peer.refusal("tools/call", params).code == -32602
    for params in ([1], "a", {"_meta": 5}):
        peer.send(message := {**peer.message("tools/list"), "params": params})
        assert peer.response(message["id"])["error"]["code"] == -32602
    for method in (
        "tools/explode",
        "sampling/createMessage",
        "ping" if peer.is_modern else "server/discover",
    ):
        assert peer.refusal(method).code == -32601


@both_eras
def test_any_string_or_integer_is_an_id(peer):
    for id in (0, -1, 2**70, "", "1", "é\u2028"):
        peer.send({**peer.message("test/double", {"number": 1}), "id": id})
        assert peer.response(id)["result"]["twice"] == 2


@both_eras
def test_a_call_without_an_id_is_not_run(peer):
    message = peer.message(
        "tools/call", {"name": "wait", "arguments": {"tag": (tag := unique()), "seconds": 0}}
    )
    del message["id"]
    peer.send(message)
    assert peer.value("journal", tag=tag) == []


@only(eras=True, over=("memory", "stdio"))
def test_an_id_in_use_is_refused_and_its_call_goes_on(peer):
    id = peer.start_call("wait", tag=(tag := unique()))
    until(lambda: peer.value("journal", tag=tag))
    peer.send({**peer.message("tools/list"), "id": id})
    assert peer.response(id)["error"]["code"] == -32600
    assert peer.value("journal", tag=tag) == ["started"]
    peer.cancel(id)


@both_eras
def test_stray_responses_and_unknown_notifications_get_no_answer(peer):
    peer.notify("notifications/unknown")
    if not (peer.is_modern and isinstance(peer, HTTPPeer)):
        peer.send({"jsonrpc": "2.0", "id": "stray", "result": {}})
        peer.send({"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "What?"}})
    assert peer.value("add", a=1) == 11
    assert peer.strays() == []


def test_a_byte_order_mark_and_crlf_are_served(peer):
    data, message = call_with(peer, b"1")
    peer.write(b"\xef\xbb\xbf" + data + b"\r", message)
    assert json.loads(text_of(peer.response(message["id"])["result"]))["anything"] == 1


@both_eras
def test_a_message_past_a_limit_is_refused_by_name(peer):
    deep = error_for(peer, *call_with(peer, b"[" * 100_000 + b"]" * 100_000))
    assert "max_depth" in deep["error"]["message"]
    large = error_for(peer, *call_with(peer, b'"%b"' % (b"x" * 64 * 2**20)))
    assert "max_message_size" in large["error"]["message"]
    assert peer.statuses[-1] == 413 if isinstance(peer, HTTPPeer) else "id" in large and "id" in deep


@both_eras
def test_nesting_within_the_limit_goes_both_ways(peer):
    data, message = call_with(peer, b"[" * 190 + b"]" * 190)
    peer.write(data, message)
    assert "[" * 190 in text_of(peer.response(message["id"])["result"])


@modern
def test_a_request_must_state_a_version_that_is_served(peer):
    for key in ("protocolVersion", "clientCapabilities"):
        message = peer.message("tools/list")
        del message["params"]["_meta"][KEY + key]
        peer.send(message)
        assert peer.response(message["id"])["error"]["code"] == -32602
    if not isinstance(peer, HTTPPeer):
        error = peer.refusal("tools/list", meta={KEY + "protocolVersion": "2099-01-01"})
        assert (error.code, error.data["requested"], error.data["supported"][0]) == (
            -32022,
            "2099-01-01",
            NEW,
        )


@older
def test_ping(peer):
    assert peer.request("ping") == {}
