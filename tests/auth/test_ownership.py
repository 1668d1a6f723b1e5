"""What one user has begun, no other can see, continue or end."""

from typing import Annotated

import anyio
import pytest
from pydantic import BaseModel

from mcploom import Ask, Context
from mcploom.auth import StaticTokens
from mcploom.principal import Principal
from mcploom_protocol import revision
from tests.auth.wire import ERAS, HANDSHAKE, Wire, messages, text
from tests.auth.world import notes
from tests.workers.fleet import Fleet

YES = {"action": "accept", "content": {"sure": True}}
HOLDERS = {
    "alice": Principal(subject="alice", scopes=frozenset({"write"})),
    "alice-renewed": Principal(subject="alice", client_id="new", scopes=frozenset({"write", "more"})),
    "alice-narrowed": Principal(subject="alice"),
    "bob": Principal(subject="bob", scopes=frozenset({"write"})),
    "namesake": Principal(subject="alice", issuer="https://other.test", scopes=frozenset({"write"})),
}
OTHERS = ["bob", "namesake"]


class Confirm(BaseModel):
    sure: bool


def shared_server():
    server = notes(StaticTokens(HOLDERS))

    @server.tool
    async def scopes(ctx: Context) -> str:
        return " ".join(sorted(ctx.principal.scopes))

    @server.tool(scopes=["write"])
    async def ask_first(ctx: Context, confirm: Annotated[Confirm, Ask("Sure?")]) -> str:
        return f"done for {ctx.principal.subject}"

    @server.tool(scopes=["write"])
    async def ask_midway(ctx: Context) -> str:
        await ctx.elicit("Sure?", Confirm)
        return f"done for {ctx.principal.subject}"

    @server.tool(task=True, scopes=["write"])
    async def long_job() -> str:
        await anyio.sleep_forever()

    @server.tool
    async def touch(uri: str) -> None:
        server.resource_updated(uri)

    return server


@pytest.fixture
def url(serve):
    return serve(lambda _: shared_server().asgi()) + "/mcp"


@pytest.mark.parametrize("era", ERAS)
def test_a_handler_sees_its_own_request_s_token(url, era):
    with Wire(url, era) as wire:
        wire.open("alice")
        for token, expected in [("alice", "write"), ("alice-renewed", "more write"), ("alice", "write")]:
            assert text(wire.tool(token, "scopes")) == expected


def test_users_may_share_a_socket(url):
    with Wire(url) as wire:
        assert [text(wire.tool(name, "whoami")) for name in ("alice", "bob", "alice")] == [
            "alice",
            "bob",
            "alice",
        ]


@pytest.mark.parametrize("other", OTHERS)
def test_a_connection_belongs_to_its_user(url, other):
    methods = [name for name, method in revision(HANDSHAKE).methods.items() if "client" in method.senders]
    with Wire(url, HANDSHAKE) as wire:
        wire.open("alice")
        for method in set(methods) - {"initialize"}:
            sent = (
                wire.post(other, {"method": method})
                if "notifications/" in method
                else wire.call(other, method)
            )
            assert sent.status_code in (403, 404), method
        for verb in ("GET", "DELETE"):
            with wire.http.stream(verb, url, headers=wire.headers(other)) as response:
                assert response.status_code in (403, 404), verb
        assert text(wire.tool("alice", "whoami")) == "alice"


@pytest.mark.parametrize("tool", ["ask_first", "ask_midway"])
def test_request_state_and_parked_calls_belong_to_their_user(url, tool):
    with Wire(url) as wire:
        asked = wire.tool("alice", tool)["result"]
        retry = {"inputResponses": dict.fromkeys(asked["inputRequests"], YES)}
        if "requestState" not in asked:
            assert tool == "ask_first"  # Nothing of Alice's is in the retry, so it is Bob's own call.
            assert text(wire.tool("bob", tool, **retry)) == "done for bob"
            return
        retry["requestState"] = asked["requestState"]
        for other in OTHERS:
            assert wire.tool(other, tool, **retry)["error"]["code"] == -32602
        assert wire.call("alice-narrowed", "tools/call", {"name": tool, **retry}).status_code == 403
        assert text(wire.tool("alice-renewed", tool, **retry)) == "done for alice"


@pytest.mark.parametrize("tool", ["ask_first", "ask_midway"])
def test_only_its_user_answers_a_question_on_a_connection(url, tool):
    with Wire(url, HANDSHAKE) as wire, Wire(url, HANDSHAKE) as bobs:
        bobs.open("bob")
        with wire.open("alice").stream("alice", "tools/call", {"name": tool}) as response:
            stream = messages(response)
            question = next(stream)["id"]
            no = {"id": question, "result": {"action": "decline"}}
            assert wire.post("bob", no).status_code in (403, 404)
            bobs.post("bob", no)
            bobs.post("bob", {"method": "notifications/cancelled", "params": {"requestId": wire.sent}})
            wire.post("alice", {"id": question, "result": YES})
            assert text(next(stream)) == "done for alice"


def listen(wire, token, *uris):
    return wire.stream(token, "subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}})


def test_another_user_cannot_end_a_listener(url):
    with Wire(url) as wire, listen(wire, "alice", "notes://mine") as response:
        stream, listener = messages(response), wire.sent
        next(stream)
        wire.post("bob", {"method": "notifications/cancelled", "params": {"requestId": listener}})
        wire.tool("alice", "touch", arguments={"uri": "notes://mine"})
        assert next(stream)["params"]["uri"] == "notes://mine"


def test_a_listener_hears_nothing_of_what_its_user_may_not_read(url):
    secret = "notes://secret/plans"
    with Wire(url) as wire, listen(wire, "alice-narrowed", secret, "notes://mine") as response:
        assert response.status_code == 403
    with Wire(url, HANDSHAKE) as wire:
        wire.open("alice-narrowed")
        assert wire.call("alice-narrowed", "resources/subscribe", {"uri": secret}).status_code == 403


@pytest.mark.parametrize("other", OTHERS)
def test_a_task_belongs_to_its_user(url, other):
    with Wire(url) as wire:
        task = {"taskId": wire.tool("alice", "long_job")["result"]["taskId"]}
        for method, more in [
            ("tasks/get", {}),
            ("tasks/update", {"inputResponses": {}}),
            ("tasks/cancel", {}),
        ]:
            unknown = wire.answer(other, method, {"taskId": "no-such-task", **more})["error"]
            assert wire.answer(other, method, task | more)["error"]["code"] == unknown["code"]
        assert wire.call("alice-narrowed", "tasks/get", task).status_code == 403
        assert wire.answer("alice-renewed", "tasks/get", task)["result"]["status"] == "working"
        assert "result" in wire.answer("alice", "tasks/cancel", task)


def test_another_user_cannot_watch_a_task(url):
    with Wire(url) as wire:
        task = wire.tool("alice", "long_job")["result"]["taskId"]
        for token, granted in [("bob", []), ("alice", [task])]:
            with wire.stream(
                token, "subscriptions/listen", {"notifications": {"taskIds": [task]}}
            ) as response:
                assert next(messages(response))["params"]["notifications"].get("taskIds", []) == granted
        wire.answer("alice", "tasks/cancel", {"taskId": task})


def test_ownership_holds_when_another_worker_gets_the_request(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.start_redis()
        first, second = fleet.start_servers(2, "tests.auth.test_ownership:shared_server")
        with Wire(first.url, HANDSHAKE) as wire:
            wire.open("alice").url = second.url
            assert wire.call("bob", "tools/list").status_code == 404
            assert text(wire.tool("alice-renewed", "scopes")) == "more write"
            assert wire.call("alice-narrowed", "tools/call", {"name": "ask_first"}).status_code == 403
        with Wire(first.url) as wire:
            task = {"taskId": wire.tool("alice", "long_job")["result"]["taskId"]}
            asked = wire.tool("alice", "ask_midway")["result"]
            answers = dict.fromkeys(asked["inputRequests"], YES)
            retry = {"inputResponses": answers, "requestState": asked["requestState"]}
            wire.url = second.url
            assert "error" in wire.answer("bob", "tasks/cancel", task)
            assert "error" in wire.tool("bob", "ask_midway", **retry)
            assert wire.answer("alice", "tasks/get", task)["result"]["status"] == "working"
            assert text(wire.tool("alice", "ask_midway", **retry)) == "done for alice"
