import json

import pytest

from mcploom import Context, Server, types
from tests.server.misbehaving import SECRET
from tests.server.peer import NEW, OLD, accept, text_of, unique, until
from tests.server.serving import connected
from tests.server.ways import both_eras, modern, older, only, with_forms

ROOTS = {"roots": [{"uri": "file:///home"}]}
REPLY = {"role": "assistant", "content": {"type": "text", "text": "Short"}, "model": "m"}


def asked(peer):
    return [each["params"]["message"] for each in peer.questions]


@with_forms
def test_ask_is_answered_before_the_body_runs_once(peer):
    tag = unique()
    answers = [accept(value=True), accept(name="Ada")]
    assert peer.value("confirm", tag=tag, answers=answers) == [True, {"name": "Ada", "age": 30}]
    assert asked(peer) == [f"Delete {tag} in home?", "Who are you?"]
    assert peer.value("journal", tag=tag) == ["ran"]
    assert list(peer.tools()["confirm"]["inputSchema"]["properties"]) == ["tag", "folder"]
    assert "sure: there is no such argument" in peer.failure("confirm", tag=tag, sure=True)


@with_forms
def test_declining_fails_the_call_unless_the_answer_is_optional(peer):
    tag, no = unique(), {"action": "decline"}
    assert "did not answer" in peer.failure("confirm", tag=tag, answers=[no, accept(name="Ada")])
    assert peer.value("journal", tag=tag) == []
    assert peer.value("confirm", tag=tag, answers=[accept(value=False), no]) == [False, None]


@with_forms
def test_elicit_goes_on_where_it_stopped(peer):
    tag = unique()
    answers = [accept(name="Ada", age="36"), accept(value="green")]
    assert peer.text("interview", tag=tag, answers=answers) == "Ada 36 GREEN"
    assert asked(peer) == ["Who are you?", "Your color, Ada?"]
    assert peer.value("journal", tag=tag) == ["ran", "left"]
    assert peer.text("interview", tag=tag, answers=[{"action": "cancel"}]) == "cancel"


@with_forms
def test_every_kind_of_handler_can_ask(peer):
    name, age = accept(value="Ada"), accept(value=36)
    assert peer.prompt("personal", answers=[name, age])[0]["content"]["text"] == "Ada 36"
    result = peer.request("resources/read", {"uri": "notes://personal"}, answers=[name, age])
    assert (result["contents"][0]["text"], result.get("cacheScope", "private")) == ("Ada 36", "private")
    assert peer.text("ask_from_thread", tag=unique(), answers=[name]) == "Ada"
    assert peer.text("ask_both_ways", answers=[name, name]) == "AdaAda"
    assert sorted(peer.value("ask_twice_at_once", answers=[name, accept(value="Bo")])) == ["Ada", "Bo"]


@both_eras
def test_an_answer_that_does_not_fit_is_refused(peer):
    params = {"name": "interview", "arguments": {"tag": unique()}}
    for answer in (accept(name="Ada", age=-1), accept(), {"action": "maybe"}, ROOTS, {}):
        assert peer.refusal("tools/call", params, answers=[answer]).code == -32602


@only(since=OLD)
def test_url_elicitation(peer):
    assert peer.text("sign_in", answers=[{"action": "accept"}]) == "accept"
    assert peer.questions[0]["params"]["url"] == "https://example.com/login"
    response = peer.response(peer.start_call("sign_in_first"))
    if peer.is_modern:
        assert [each["params"]["mode"] for each in response["result"]["inputRequests"].values()] == ["url"]
    else:
        assert response["error"]["code"] == -32042


def test_sampling_and_roots(peer):
    assert peer.text("summarize", answers=[REPLY]) == "Short"
    assert peer.questions[0]["params"]["maxTokens"] == 5
    assert peer.value("roots", answers=[ROOTS]) == ["file:///home"]


def test_a_handler_may_return_the_questions_itself(peer):
    assert peer.text("by_hand", answers=[ROOTS, ROOTS]) == "file:///home"
    assert len(peer.questions) == 2


@only(over=("memory", "http"))
def test_a_client_without_the_capability_gets_the_specified_error(world, way):
    peer, tag = world.peer(*way, {}), unique()
    for name, arguments, needed in [
        ("confirm", {"tag": tag}, "elicitation"),
        ("interview", {"tag": unique()}, "elicitation"),
        ("summarize", {}, "sampling"),
        ("by_hand", {}, "roots"),
    ]:
        error = peer.refusal("tools/call", {"name": name, "arguments": arguments})
        assert (error.code, error.data) == (-32021, {"requiredCapabilities": {needed: {}}})
    assert peer.value("journal", tag=tag) == []


@only(over=("memory",))
def test_a_client_is_asked_only_in_the_modes_that_it_and_its_revision_have(world, way):
    forms = world.peer(*way, {"elicitation": {}})
    assert forms.refusal("tools/call", {"name": "sign_in"}).code == -32021
    if forms.revision < "2025-06":
        error = forms.refusal("prompts/get", {"name": "personal"})
        assert (error.code, forms.revision in error.message) == (-32021, True)
    elif forms.revision >= OLD:
        pages = world.peer(*way, {"elicitation": {"url": {}}})
        assert pages.refusal("prompts/get", {"name": "personal"}).code == -32021


@only(since=OLD, until=OLD)
def test_a_client_may_answer_with_an_error(peer):
    id = peer.start_call("roots")
    question = peer.wait(lambda message: message.get("method") == "roots/list")
    peer.send({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -1, "message": "Not now"}})
    assert "Not now" in peer.response(id)["result"]["content"][0]["text"]


@older
def test_cancelling_a_call_withdraws_its_question(peer):
    id = peer.start_call("roots")
    question = peer.wait(lambda message: message.get("method") == "roots/list")
    peer.cancel(id)
    assert peer.notification("cancelled") == {"requestId": question["id"]}
    peer.send({"jsonrpc": "2.0", "id": question["id"], "result": ROOTS})
    assert peer.value("add", a=1) == 11
    assert peer.strays() == []


def first_round(peer, name, **arguments):
    params = {"name": name, "arguments": arguments}
    result = peer.response(peer.start("tools/call", params))["result"]
    return {**params, "requestState": result.get("requestState")}, list(result["inputRequests"])


@modern
def test_request_state_is_secret_and_bound_to_its_request(peer):
    retry, _ = first_round(peer, "by_hand", rounds=1)
    retry["inputResponses"] = {"where": ROOTS}
    assert SECRET not in json.dumps(retry)
    for change in ({"arguments": {"rounds": 2}}, {"name": "roots"}, {"requestState": f"{SECRET} 1"}):
        error = peer.refusal("tools/call", retry | change)
        assert (error.code, "requestState" in error.message) == (-32602, True)
    assert not peer.request("tools/call", retry).get("isError")


@modern
def test_a_retry_without_the_answer_is_asked_again_and_one_retry_counts_once(peer):
    retry, (key,) = first_round(peer, "interview", tag=(tag := unique()))
    again = peer.response(peer.start("tools/call", retry))["result"]
    assert list(again["inputRequests"]) == [key]
    retry |= {"requestState": again["requestState"], "inputResponses": {key: {"action": "decline"}}}
    assert peer.request("tools/call", retry)["content"][0]["text"] == "decline"
    assert peer.refusal("tools/call", retry).code == -32602
    assert peer.value("journal", tag=tag) == ["ran", "left"]


@modern
def test_answers_may_come_one_at_a_time(peer):
    retry, keys = first_round(peer, "confirm", tag=unique())
    assert (retry.pop("requestState"), keys) == (None, ["sure", "who"])
    retry["inputResponses"] = {"sure": accept(value=True), "unasked": ROOTS}
    assert not peer.request("tools/call", retry, answers=[accept(name="Ada")]).get("isError")
    assert asked(peer) == ["Who are you?"]


@modern
def test_the_result_of_a_call_that_stopped_waiting_is_not_lost(peer):
    retry, (key,) = first_round(peer, "ask_impatiently", tag=(tag := unique()))
    until(lambda: peer.value("journal", tag=tag))
    result = peer.request("tools/call", {**retry, "inputResponses": {key: accept()}})
    assert result["content"][0]["text"] == "went on alone"


def test_a_request_state_outlives_its_server_if_the_key_is_stated():
    # Sealed in format 1, to last for centuries.
    state = "OBbDUhX9t2lIb7wyQPlU9Cg5BT0LJmSUV678OXmUxYW95mcoT-ZPqjoejr4o_VA-58GXJNUTX_iBTVpGRg2XAk-noybBslY="
    server = Server("a", state_key="k" * 32)

    @server.tool
    def count(ctx: Context):
        return ctx.request_state

    with connected(server) as peer:
        result = peer.request("tools/call", {"name": "count", "arguments": {}, "requestState": state})
    assert text_of(result) == "kept"


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_sampling_with_tools_needs_its_own_capability(revision):
    server = Server("a")

    @server.tool
    async def think(ctx: Context) -> str:
        return (await ctx.sample("Go", tools=[types.Tool(name="t", input_schema={"type": "object"})])).model

    with connected(server, revision) as peer:
        error = peer.refusal("tools/call", {"name": "think"})
        assert error.data == {"requiredCapabilities": {"sampling": {"tools": {}}}}
    with connected(server, revision, capabilities={"sampling": {"tools": {}}}) as peer:
        assert peer.text("think", answers=[REPLY]) == "m"
