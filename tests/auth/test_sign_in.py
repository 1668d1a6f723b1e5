"""Our client and the official one sign in to our server, through Authlib's authorization server."""

import webbrowser
from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx
import httpx2
import mcp
import pytest
from joserfc.jwk import ECKey, RSAKey
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from mcploom import Client, SyncClient
from mcploom.auth import (
    ClientCredentials,
    IntrospectionVerifier,
    JWTVerifier,
    OAuth,
    OAuthError,
    StaticTokens,
    sign_out,
)
from mcploom.errors import AuthError, DefinitionError, HTTPStatusError
from tests.auth.provider import Provider
from tests.auth.wire import ERAS
from tests.auth.world import browse, notes, whoami

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("era", ERAS)
async def test_a_user_signs_in_and_steps_up(provider, url, era):
    async with Client(url, auth=OAuth(browser=browse), revision=era) as client:
        assert await whoami(client) == "alice"
        assert (await client.get_prompt("draft")).messages
        assert (await client.call_tool("erase")).content[0].text == "erased"
        assert await whoami(client) == "alice"
    assert [set(asked["scope"].split()) for asked in provider.asked] == [
        {"read"},
        {"read", "write"},
        {"read", "write", "erase"},
    ]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_signs_in(url, mode):
    async with anyio.create_task_group() as tasks:

        async def open_url(link):
            tasks.start_soon(browse, link)

        async with (
            httpx2.AsyncClient(auth=BrowserAuth("test", open_url=open_url), trust_env=False) as http,
            mcp.Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            assert (await client.call_tool("whoami", {})).content[0].text == "alice"


def test_by_default_the_browser_opens_once_for_all_who_share_the_flow(provider, url, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda link: anyio.run(browse, link))
    auth = OAuth()

    def call(_):
        with SyncClient(url, auth=auth) as client:
            return client.call_tool("whoami").content[0].text

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(call, range(4))) == {"alice"}
    (asked,) = provider.asked
    assert asked["redirect_uri"].startswith("http://127.0.0.1:")


async def test_the_time_that_the_user_takes_is_not_the_call_s(url):
    async def dawdle(link):
        await anyio.sleep(2.5)
        await browse(link)

    async with Client(url, auth=OAuth(browser=dawdle), timeout=2) as client:
        assert await whoami(client) == "alice"


async def test_stray_requests_do_not_disturb_the_listener(url):
    async def browser(link):
        back = httpx.URL(httpx.URL(link).params["redirect_uri"])
        async with await anyio.connect_tcp(back.host, back.port), httpx.AsyncClient(trust_env=False) as http:
            for stray in (back.join("/favicon.ico"), back.copy_with(query=b"code=x&state=forged")):
                assert (await http.get(stray)).status_code == 400
            await browse(link)

    async with Client(url, auth=OAuth(browser=browser)) as client:
        assert await whoami(client) == "alice"


async def test_a_refusal_or_silence_is_one_plain_error(provider, url):
    provider.user = None
    with pytest.raises(OAuthError, match="access_denied"):
        await Client(url, auth=OAuth(browser=browse)).connect()
    assert len(provider.asked) == 1
    with pytest.raises(AuthError, match=r"within 0\.1 seconds"):
        await Client(url, auth=OAuth(browser=lambda link: anyio.sleep(0), timeout=0.1)).connect()


async def test_a_registered_client_with_a_secret(provider, url, free_tcp_port):
    back = f"http://127.0.0.1:{free_tcp_port}/back"
    provider.add_client("my app", client_secret="a b:c%+", redirect_uris=[back])
    client = {"client_id": "my app", "client_secret": "a b:c%+", "redirect_uri": back}
    async with Client(url, auth=OAuth(issuer=provider.issuer, browser=browse, **client)) as session:
        assert await whoami(session) == "alice"
    assert not provider.requests["registration"]


async def test_client_credentials_with_a_secret(provider, url, skip_ahead):
    provider.add_client("robot", client_secret="right")
    with pytest.raises(OAuthError, match="invalid_client"):
        await Client(url, auth=ClientCredentials("robot", "wrong", issuer=provider.issuer)).connect()
    async with Client(url, auth=ClientCredentials("robot", "right", issuer=provider.issuer)) as client:
        assert (await client.call_tool("erase")).content[0].text == "erased"
        skip_ahead(4000)
        assert await whoami(client) == "robot"


@pytest.mark.parametrize("make_key", [RSAKey.generate_key, ECKey.generate_key])
async def test_client_credentials_with_a_private_key(provider, url, make_key):
    key = make_key()
    provider.add_client("robot", key=key)
    with pytest.raises(DefinitionError, match="private key"):
        ClientCredentials("robot", private_key=key.as_pem(private=False), issuer=provider.issuer)
    auth = ClientCredentials("robot", private_key=key.as_pem(private=True), issuer=provider.issuer)
    async with Client(url, auth=auth) as client:
        assert await whoami(client) == "robot"


async def test_introspection_sees_a_sign_out(serve, provider):
    provider.add_client("notes", client_secret="secret")
    options = {"client_id": "notes", "client_secret": "secret", "cache_ttl": 0}
    origin = serve(lambda at: notes(IntrospectionVerifier(provider.issuer, f"{at}/mcp", **options)).asgi())
    url = f"{origin}/mcp"
    token = (await OAuth(browser=browse).sign_in(url)).tokens.access_token
    async with Client(url, auth=token) as client:
        assert await whoami(client) == "alice"
        assert await sign_out(url) == [url]
        with pytest.raises(HTTPStatusError, match="401"):
            await whoami(client)


async def test_fixed_tokens_and_headers(serve):
    url = serve(lambda _: notes(StaticTokens({"key": "bob"}, header="X-API-Key")).asgi()) + "/mcp"
    for options in ({"auth": "key"}, {"headers": {"X-API-Key": "key"}}):
        async with Client(url, **options) as client:
            assert await whoami(client) == "bob"
    with pytest.raises(AuthError, match="If it takes a fixed token"):
        await Client(url, auth=OAuth(browser=browse)).connect()


async def test_signing_in_uses_the_client_s_transport_without_its_headers():
    url, provider, seen = "http://127.0.0.1:1/mcp", Provider("http://127.0.0.1:2"), []
    provider.add_client("robot", client_secret="secret")
    server = notes(JWTVerifier(provider.issuer, url, transport=httpx.ASGITransport(provider.app))).asgi()

    async def both(scope, receive, send):
        if scope["server"][1] == 2:
            seen.extend(name for name, _ in scope["headers"])
        await (server if scope["server"][1] == 1 else provider.app)(scope, receive, send)

    auth = ClientCredentials("robot", "secret", issuer=provider.issuer)
    async with Client(url, auth=auth, transport=httpx.ASGITransport(both), headers={"x-key": "k"}) as client:
        assert await whoami(client) == "robot"
    assert b"authorization" in seen
    assert b"x-key" not in seen
