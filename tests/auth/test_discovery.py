"""What a client does with a server that misleads it. All hosts are mocks: nothing connects or resolves."""

import logging
import random
import socket
from urllib.parse import parse_qsl, urlencode

import httpx
import pytest
from joserfc import jws

from mcploom.auth import (
    ClientCredentials,
    EnterpriseAuth,
    FileStore,
    MemoryStore,
    OAuth,
    OAuthError,
    WorkloadIdentity,
)
from mcploom.errors import AuthError, DefinitionError

pytestmark = pytest.mark.anyio

SERVER, ISSUER = "https://notes.test/mcp", "https://login.test"
METADATA = "/.well-known/oauth-protected-resource"
NAMES = {"intranet.test": "10.0.0.5", "localhost": "127.0.0.1", "2130706433": "127.0.0.1"}
PRIVATE = [
    "https://10.0.0.5",
    "https://192.168.1.1",
    "https://169.254.1.1",
    "https://100.64.0.1",
    "https://127.0.0.1",
    "https://0.0.0.0",
    "https://[::1]",
    "https://[fd00::1]",
    "https://[::ffff:10.0.0.5]",
    "https://[64:ff9b::a00:5]",
    "https://localhost",
    "https://app.localhost",
    "https://2130706433",
    "https://intranet.test",
]
NOT_HTTPS = ["http://login.test", "http://127.0.0.1", "file:///notes", "javascript:0", "https://a@login.test"]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def resolve(host, port, *args, **kwargs):
        host = host.decode() if isinstance(host, bytes) else host
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (NAMES.get(host, "93.184.216.34"), port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", lambda *args: pytest.fail("a real connection"))


class Web:
    """A server and its issuer. Tests change the documents, or put a response of their own in `pages`."""

    def __init__(self, server=SERVER, issuer=ISSUER):
        self.server, self.seen, self.forms, self.pages = server, [], [], {}
        self.challenge, self.status = "Bearer", 401
        self.resource = {"resource": server, "authorization_servers": [issuer]}
        self.issuer = {
            "issuer": issuer,
            "code_challenge_methods_supported": ["S256"],
            **{f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token", "registration")},
        }
        self.transport = httpx.MockTransport(self.answer)

    def answer(self, request):
        self.seen.append(str(request.url))
        path = request.url.path
        if path == "/token":
            self.forms.append(dict(parse_qsl(request.content.decode())))
        if path in self.pages:
            return self.pages[path]
        documents = {
            METADATA: self.resource,
            "/.well-known/oauth-authorization-server": self.issuer,
            "/registration": {"client_id": "app"},
            "/token": {"access_token": f"token-{len(self.forms)}", "refresh_token": "refresh-secret"},
        }
        if path in documents:
            return httpx.Response(200, json=documents[path])
        if request.url != self.server:
            return httpx.Response(404)
        if self.accepts(request):
            return httpx.Response(200)
        return httpx.Response(self.status, headers={"www-authenticate": self.challenge})

    def accepts(self, request):
        return request.headers.get("authorization", "").startswith("Bearer token-")

    async def browser(self, url):
        self.seen.append(url)
        self.asked = dict(httpx.URL(url).params)
        return f"{self.asked['redirect_uri']}?{urlencode({'code': 'c0de', 'state': self.asked['state']})}"

    def oauth(self, **options):
        defaults = {"browser": self.browser, "redirect_uri": "https://app.test/back", "store": MemoryStore()}
        return OAuth(transport=self.transport, **defaults | options)

    async def call(self, auth=None):
        async with httpx.AsyncClient(auth=auth or self.oauth(), transport=self.transport) as client:
            return await client.post(self.server)

    def steer(self, place, target):
        """Has one of the URLs that the server supplies lead to `target`."""
        if place == "resource_metadata":
            self.challenge = f'Bearer resource_metadata="{target}{METADATA}"'
        elif place == "redirect":
            self.pages[METADATA] = httpx.Response(302, headers={"location": f"{target}/moved"})
        elif place == "issuer":
            self.resource["authorization_servers"] = [target]
        else:
            self.issuer[f"{place}_endpoint"] = f"{target}/{place}"


PLACES = ["resource_metadata", "redirect", "issuer", "authorization", "registration", "token", "revocation"]


@pytest.mark.parametrize("place", PLACES)
async def test_a_remote_server_cannot_lead_to_a_private_or_insecure_address(place):
    for target in PRIVATE + NOT_HTTPS:
        web = Web()
        if (place, target) == ("issuer", "https://a@login.test"):
            continue  # Its metadata is at login.test, and fails for being about another issuer.
        web.steer(place, target)
        with pytest.raises(AuthError, match="private address" if target in PRIVATE else "HTTPS|URL"):
            await web.call()
        assert all(url.startswith(("https://notes.test/", f"{ISSUER}/")) for url in web.seen), target


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_private_issuer_needs_an_opt_in():
    web = Web(issuer="https://intranet.test")
    with pytest.raises(AuthError, match="allow_private=True"):
        await web.call()
    assert (await web.call(web.oauth(allow_private=True))).status_code == 200


async def test_a_loopback_server_may_use_plain_http_on_loopback_only():
    assert (await Web("http://localhost:1/mcp", "http://127.0.0.1:2").call()).status_code == 200
    with pytest.raises(AuthError, match="HTTPS"):
        await Web("http://localhost:1/mcp", "http://intranet.test").call()


async def test_urls_with_no_path_stay_exact():
    web = Web("https://notes.test/")
    web.resource["resource"] = "https://notes.test"
    auth = web.oauth()
    await web.call(auth)
    assert web.asked["resource"] == web.forms[0]["resource"] == "https://notes.test"
    assert [login.key for login in auth.store.logins()] == [("https://login.test", "https://notes.test")]


@pytest.mark.parametrize("other", ["https://bank.test/mcp", "https://notes.test/mc", "http://notes.test/mcp"])
async def test_a_server_cannot_ask_for_another_resource_s_token(other):
    web = Web()
    web.resource["resource"] = other
    with pytest.raises(AuthError, match="another resource"):
        await web.call()


async def test_a_token_goes_to_its_own_server_only():
    web = Web()
    auth = web.oauth()
    await web.call(auth)
    sent = []
    elsewhere = httpx.MockTransport(lambda request: sent.append(request.headers) or httpx.Response(200))
    async with httpx.AsyncClient(auth=auth, transport=elsewhere) as client:
        for url in ("https://bank.test/mcp", "https://notes.test/mcp2", "http://notes.test/mcp", SERVER):
            await client.post(url)
    assert ["authorization" in headers for headers in sent] == [False, False, False, True]


async def test_an_issuer_without_pkce_is_refused():
    web = Web()
    del web.issuer["code_challenge_methods_supported"]
    with pytest.raises(AuthError, match="PKCE"):
        await web.call()


async def test_a_response_with_another_state_is_not_redeemed():
    async def browser(url):
        return "https://app.test/back?code=c0de&state=other"

    web = Web()
    with pytest.raises(AuthError, match="state differs"):
        await web.call(web.oauth(browser=browser))
    assert web.forms == []


async def test_credentials_go_to_their_own_issuer_only():
    web = Web()
    mine = {"issuer": "https://mine.test", "transport": web.transport}
    for auth in (
        ClientCredentials("app", "secret", **mine),
        WorkloadIdentity("assertion", **mine),
        OAuth(client_id="app", client_secret="secret", **mine),
    ):
        with pytest.raises(AuthError, match=r"these credentials are for https://mine\.test"):
            await web.call(auth)
    assert web.forms == []
    with pytest.raises(DefinitionError, match="issuer"):
        OAuth(client_id="app", client_secret="secret")


async def test_a_registered_client_does_not_follow_its_server_to_another_issuer():
    store, before, after = MemoryStore(), Web(), Web(issuer="https://new.test")
    await before.call(before.oauth(client_id="app", store=store))
    after.accepts = lambda request: False
    with pytest.raises(AuthError, match=r"belongs to https://login\.test"):
        await after.call(after.oauth(client_id="app", store=store))


async def test_credentials_follow_no_redirect():
    web = Web()
    web.pages["/token"] = httpx.Response(307, headers={"location": "https://other.test/token"})
    with pytest.raises(AuthError, match="HTTP 307"):
        await web.call()
    assert len(web.forms) == 1


@pytest.mark.parametrize(
    ("path", "response", "cause"),
    [
        (METADATA, httpx.Response(200, content=b" " * 2**21), "more than 1048576 bytes"),
        (METADATA, httpx.Response(200, content=b"[" * 100_000), "not valid"),
        (METADATA, httpx.Response(200, json={"resource": SERVER}), "authorization_servers"),
        (METADATA, httpx.Response(302, headers={"location": METADATA}), "redirects more than"),
        (METADATA, httpx.Response(302, headers={"location": "https://x:port"}), "Could not reach"),
        (METADATA, httpx.Response(502), "HTTP 502"),
        (
            "/registration",
            httpx.Response(400, json={"error": "invalid_redirect_uri"}),
            "invalid_redirect_uri",
        ),
        ("/token", httpx.Response(200, json={"access_token": "a\r\nx-more: b"}), "not valid: access_token"),
        ("/token", httpx.Response(200, json={"error": "bad_verification_code"}), "bad_verification_code"),
    ],
)
async def test_a_broken_answer_gets_an_error_that_names_it(path, response, cause):
    web = Web()
    web.pages[path] = response
    with pytest.raises(AuthError, match=cause):
        await web.call()


@pytest.mark.parametrize(
    "challenge",
    [
        'Bearer scope="a b"',
        'bearer SCOPE = "a b", error=invalid_token',
        'Basic realm="x", scope="no", Bearer realm="a, scope=\\"no\\"", scope="a b"',
        'Negotiate dG9rZW4=, Bearer scope="a b"',
    ],
)
async def test_challenges_are_read_as_servers_write_them(challenge):
    web = Web()
    web.challenge = challenge
    await web.call()
    assert web.asked["scope"] == "a b"


async def test_no_challenge_crashes_the_client():
    chance = random.Random(7)
    pieces = [
        "Bearer ",
        "DPoP ",
        "scope",
        "resource_metadata",
        "=",
        '"',
        "\\",
        ",",
        " ",
        "https://",
        "[",
        ":",
    ]
    outcomes = set()
    for _ in range(300):
        web = Web()
        web.challenge = "Bearer " + "".join(chance.choices(pieces, k=8))
        try:
            outcomes.add((await web.call()).status_code)
        except AuthError:
            outcomes.add("refused")
    assert outcomes == {200, "refused"}


@pytest.mark.parametrize(("status", "error"), [(401, "invalid_token"), (403, "insufficient_scope")])
async def test_the_user_is_not_asked_again_for_what_did_not_help(status, error):
    web = Web()
    web.status, web.challenge, web.accepts = status, f'Bearer error={error}, scope="a"', lambda request: False
    auth = web.oauth()
    for _ in range(3):
        assert (await web.call(auth)).status_code == status
    assert sum("/authorization?" in url for url in web.seen) == 1


async def test_step_up_ends_although_the_server_keeps_asking_for_more():
    def ask_for_more(request):
        web.challenge = f'Bearer error=insufficient_scope, scope="scope-{len(web.forms)}"'

    web = Web()
    web.status, web.accepts = 403, ask_for_more
    assert (await web.call()).status_code == 403
    assert web.asked["scope"] == "scope-0 scope-1 scope-2"


async def test_a_bound_login_keeps_its_key_across_a_restart(tmp_path, skip_ahead):
    def record(request):
        if "dpop" in request.headers:
            proofs.append(jws.extract_compact(request.headers["dpop"].encode()).protected["jwk"])
        return web.answer(request)

    web, proofs = Web(), []
    web.transport = httpx.MockTransport(record)
    web.resource["dpop_bound_access_tokens_required"] = True
    tokens = {"access_token": "bound", "token_type": "DPoP", "refresh_token": "again", "expires_in": 60}
    web.pages["/token"] = httpx.Response(200, json=tokens)
    web.accepts = lambda request: request.headers.get("authorization") == "DPoP bound"
    for _ in range(2):
        assert (await web.call(web.oauth(store=FileStore(tmp_path)))).status_code == 200
        skip_ahead(100)
    assert [form["grant_type"] for form in web.forms] == ["authorization_code", "refresh_token"]
    assert proofs == [proofs[0]] * 4
    assert "d" not in proofs[0]


async def test_a_workload_s_token_file_is_read_for_each_grant(tmp_path):
    web, path = Web(), tmp_path / "token"
    auth = WorkloadIdentity(path, issuer=ISSUER, transport=web.transport)
    with pytest.raises(AuthError, match="Could not read a token"):
        await web.call(auth)
    for number in (1, 2):
        path.write_bytes(f"\ufeffjwt-{number}\r\n".encode())
        web.pages["/token"] = httpx.Response(200, json={"access_token": f"for-{number}"})
        web.accepts = lambda request, n=number: request.headers.get("authorization") == f"Bearer for-{n}"
        assert (await web.call(auth)).status_code == 200
    assert [form["assertion"] for form in web.forms] == ["jwt-1", "jwt-2"]


async def test_the_enterprise_identity_is_exchanged_for_a_grant():
    async def id_token(audience):
        return f"identity for {audience}"

    web = Web()
    idp = {"idp_issuer": ISSUER, "idp_client_id": "sso-app", "id_token": id_token}
    await web.call(EnterpriseAuth("app", "secret", issuer=ISSUER, transport=web.transport, **idp))
    exchange, grant = web.forms
    assert (exchange["subject_token"], exchange["audience"]) == ("identity for sso-app", ISSUER)
    assert (grant["assertion"], grant["resource"]) == ("token-1", SERVER)


async def test_no_secret_is_in_a_log_an_error_or_a_repr(caplog):
    caplog.set_level(logging.DEBUG)
    web = Web()
    auth = web.oauth(client_id="app", client_secret="client-secret", issuer=ISSUER, dpop=True)
    await web.call(auth)
    (login,) = auth.store.logins()
    echo = {"error": "invalid_grant", "error_description": "No such thing: client-secret, refresh-secret"}
    web.pages["/token"], web.accepts = httpx.Response(503, json=echo), lambda request: False
    with pytest.raises(AuthError, match="No such thing") as failure:
        await web.call(auth)
    assert not isinstance(failure.value, OAuthError)
    shown = f"{caplog.text} {failure.value!r} {login!r} {login} {auth!r} {vars(auth)}"
    for secret in ("token-1", "refresh-secret", "client-secret", "c0de", login.tokens.dpop_key["d"]):
        assert secret not in shown


async def test_an_error_of_the_transports_own_library_is_an_auth_error():
    web = Web()

    def answer(request):
        if request.url.path == "/token":
            raise ValueError("Bad status line")
        return web.answer(request)

    web.transport = httpx.MockTransport(answer)
    with pytest.raises(AuthError, match=r"login\.test/token: Bad status line"):
        await web.call()
