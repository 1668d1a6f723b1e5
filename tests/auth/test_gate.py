"""A protected server from outside: who gets in, and what the others are told."""

import logging
import re
import socket
import subprocess
import time

import httpx
import pytest
from fastapi import FastAPI

from mcploom import Context, Server
from mcploom.auth import JWTVerifier, StaticTokens, Verifier
from mcploom.errors import DefinitionError
from mcploom.principal import Principal
from mcploom_protocol import revision
from tests.auth.tokens import BAD_TOKENS
from tests.auth.wire import ERAS, Wire, text
from tests.auth.world import notes
from tests.support import needs

SCOPED = [
    ("tools/call", {"name": "erase"}, "read write erase"),
    ("resources/read", {"uri": "notes://secret/plans"}, "read write"),
    ("prompts/get", {"name": "draft"}, "read write"),
    (
        "completion/complete",
        {"ref": {"type": "ref/prompt", "name": "draft"}, "argument": {"name": "tone", "value": ""}},
        "read write",
    ),
]


def challenge(response):
    assert response.headers["www-authenticate"].startswith("Bearer ")
    return dict(re.findall(r'(\w+)="([^"]*)"', response.headers["www-authenticate"]))


def metadata_named_by(url):
    with Wire(url) as wire:
        return wire.http.get(challenge(wire.call(None, "tools/list"))["resource_metadata"]).json()


@pytest.mark.parametrize("era", ERAS)
def test_bad_tokens_are_refused_on_every_method(provider, url, era):
    methods = [name for name, method in revision(era).methods.items() if "client" in method.senders]
    good = provider.mint(url, scope="read")
    with Wire(url, era) as wire:
        wire.open(good)
        for token in [None, *(make(provider, url) for make in BAD_TOKENS.values())]:
            responses = [wire.call(token, method) for method in [*methods, "tasks/get", "vendor/method"]]
            responses.append(wire.post(token, {"id": 1, "result": {}}))
            responses += [
                wire.http.request(verb, url, headers=wire.headers(token)) for verb in ("GET", "DELETE")
            ]
            assert {response.status_code for response in responses} == {401}
            assert {challenge(each).get("error") for each in responses} == {token and "invalid_token"}
        assert text(wire.tool(good, "whoami")) == "alice"


def test_a_token_counts_in_the_header_only_and_once(provider, url):
    alice, bob = (provider.mint(url, scope="read", sub=name) for name in ("alice", "bob"))
    with Wire(f"{url}?access_token={alice}") as wire:
        assert wire.call(None, "tools/list").status_code == 401
        both = [("authorization", f"Bearer {token}") for token in (alice, bob)]
        assert wire.http.post(url, headers=both).status_code == 400
        assert "longer than" in wire.call("x" * 40_000, "tools/list").text


def test_a_well_known_path_is_no_way_round_the_gate(url):
    for path in ("/.well-known/", "/.well-known/x/mcp", "/.well-known/oauth-protected-resource/mcp", "/mcp/"):
        with Wire(url.removesuffix("/mcp") + path) as wire:
            assert wire.call(None, "tools/list").status_code in (401, 404, 405)


def test_the_metadata_is_at_the_standard_place(provider, url):
    standard = url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")
    with Wire(url) as wire:
        assert challenge(wire.call(None, "tools/list")) == {"scope": "read", "resource_metadata": standard}
    assert metadata_named_by(url) == {
        "resource": url,
        "authorization_servers": [provider.issuer],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["read"],
    }


def test_urls_with_no_path_stay_exact(serve, provider):
    origin = serve(lambda origin: notes(JWTVerifier(provider.issuer, origin)).asgi(path="/"))
    metadata = metadata_named_by(origin)
    assert (metadata["resource"], metadata["authorization_servers"]) == (origin, [provider.issuer])
    with Wire(origin) as wire:
        assert text(wire.tool(provider.mint(origin), "whoami")) == "alice"


def test_the_metadata_is_found_under_a_prefix(serve, provider):
    def app(origin):
        outer = FastAPI()
        outer.mount("/api", notes(JWTVerifier(provider.issuer, f"{origin}/api/mcp")).asgi())
        return outer

    url = f"{serve(app)}/api/mcp"
    assert metadata_named_by(url)["resource"] == url


def test_the_metadata_is_found_behind_a_proxy_that_forwards_one_path(serve, provider, tmp_path):
    public, door = "http://notes.test/team/notes", tmp_path / "door"
    inner = serve(lambda origin: notes(JWTVerifier(provider.issuer, public)).asgi())
    folders = " ".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; {folders} server {{ listen unix:door;
          location /team/notes {{ proxy_pass {inner}/mcp; proxy_set_header Host $host; }} }} }}"""
    )
    command = [needs.program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command, cwd=tmp_path) as proxy, Wire(public) as wire:
        try:
            while not door.exists() and proxy.poll() is None:
                time.sleep(0.02)
            wire.http = httpx.Client(transport=httpx.HTTPTransport(uds=str(door), retries=3), trust_env=False)
            named = challenge(wire.call(None, "tools/list"))["resource_metadata"]
            assert wire.http.get(named).json()["resource"] == public
            assert text(wire.tool(provider.mint(public), "whoami")) == "alice"
        finally:
            proxy.terminate()


def test_a_page_on_an_allowed_origin_can_read_the_challenge(serve):
    page = {"origin": "https://app.test"}
    url = serve(lambda _: notes(StaticTokens({"t": "alice"})).asgi(allowed_origins=[page["origin"]])) + "/mcp"
    with Wire(url) as wire:
        asks = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
        assert wire.http.options(url, headers=page | asks).is_success
        refusal = wire.http.post(url, headers=page)
    assert (refusal.status_code, refusal.headers["access-control-allow-origin"]) == (401, page["origin"])
    assert "www-authenticate" in refusal.headers["access-control-expose-headers"].lower()


@pytest.mark.parametrize("era", ERAS)
def test_a_missing_scope_gets_one_challenge_for_all_that_is_needed(provider, url, era):
    reader = provider.mint(url, scope="read")
    with Wire(url, era) as wire:
        wire.open(reader)
        for method, params, scope in [("tools/list", {}, "read"), *SCOPED]:
            refusal = wire.call(provider.mint(url) if scope == "read" else reader, method, params)
            told = challenge(refusal)
            assert (refusal.status_code, told["error"]) == (403, "insufficient_scope")
            assert set(told["scope"].split()) == set(scope.split())
            assert wire.http.get(told["resource_metadata"]).json()["resource"] == url
            assert "result" in wire.answer(provider.mint(url, scope=scope), method, params)


def test_a_batch_is_no_way_round_a_scope(provider, url):
    reader = provider.mint(url, scope="read")
    with Wire(url, "2025-03-26") as wire:
        wire.open(reader)
        batch = [{"jsonrpc": "2.0", "id": 5, "method": "tools/call", "params": {"name": "erase"}}]
        answer = wire.http.post(url, json=batch, headers=wire.headers(reader)).text
    assert "scope" in answer
    assert "erased" not in answer


def test_mounting_keeps_scopes_and_cannot_drop_auth(serve):
    auth = StaticTokens({"t": "alice"})
    with pytest.raises(DefinitionError, match="bypass"):
        Server("open").mount(notes(auth))
    outer = Server("outer", auth=auth)
    outer.mount(notes(None), prefix="notes")
    with Wire(serve(lambda _: outer.asgi()) + "/mcp") as wire:
        assert text(wire.tool("t", "notes_whoami")) == "alice"
        assert wire.call("t", "tools/call", {"name": "notes_erase"}).status_code == 403


def test_a_broad_scope_includes_the_narrower_ones(serve, provider):
    implied = {"admin": ["write", "erase"], "write": ["read"]}
    auth = JWTVerifier(provider.issuer, "https://notes.test", scopes=["read"], implied_scopes=implied)
    with Wire(serve(lambda _: notes(auth).asgi()) + "/mcp") as wire:
        assert text(wire.tool(provider.mint(auth.resource, scope="admin"), "erase")) == "erased"
        writer = provider.mint(auth.resource, scope="write")
        assert wire.call(writer, "tools/call", {"name": "erase"}).status_code == 403


def test_with_the_key_source_down_nobody_gets_in(provider, url, skip_ahead):
    token, provider.down = provider.mint(url, scope="read"), True
    with Wire(url) as wire:
        assert wire.call(token, "tools/list").status_code == 503
        provider.down = False
        skip_ahead(10)
        assert text(wire.tool(token, "whoami")) == "alice"


def test_a_verifier_s_own_fault_lets_nobody_in_and_logs_no_token(serve, caplog):
    class Broken(Verifier):
        async def verify(self, token):
            raise KeyError(token)

    caplog.set_level(logging.DEBUG)
    with Wire(serve(lambda _: notes(Broken()).asgi()) + "/mcp") as wire:
        response = wire.call("t0p-secret", "tools/list")
    assert response.status_code == 503
    assert "KeyError" in caplog.text
    assert "t0p-secret" not in caplog.text + response.text


def test_an_api_key_may_have_a_header_of_its_own(serve):
    with Wire(
        serve(lambda _: notes(StaticTokens({"key": "bob"}, header="X-API-Key")).asgi()) + "/mcp"
    ) as wire:
        assert wire.call(None, "tools/list").status_code == 401
        wire.http.headers["x-api-key"] = "key"
        assert text(wire.tool(None, "whoami")) == "bob"


def test_what_varies_by_caller_is_never_public(serve):
    server = Server("notes", auth=StaticTokens({"t": Principal(subject="alice", scopes={"read"})}))

    @server.resource("notes://mine", ttl=60, cache_scope="public")
    async def mine(ctx: Context) -> str:
        return ctx.principal.subject

    server.add_resource("notes://scoped", lambda: "text", ttl=60, cache_scope="public", scopes=["read"])
    server.add_resource("notes://common", lambda: "text", ttl=60, cache_scope="public")
    with Wire(serve(lambda _: server.asgi()) + "/mcp") as wire:
        for name, expected in {"mine": "private", "scoped": "private", "common": "public"}.items():
            assert (
                wire.answer("t", "resources/read", {"uri": f"notes://{name}"})["result"]["cacheScope"]
                == expected
            )
        assert wire.answer("t", "resources/list")["result"]["cacheScope"] == "private"


def test_serving_beyond_loopback_needs_auth_or_an_opt_in(monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *args: pytest.fail("it began to serve"))
    with pytest.raises(DefinitionError, match="allow_anonymous"):
        Server("open").run("http", host="0.0.0.0", port=0)
