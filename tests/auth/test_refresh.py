"""Staying signed in: the store, and refreshing a token that rotates."""

import asyncio
import json
import stat
import sys

import anyio
import pytest

from mcploom import Client
from mcploom.auth import FileStore, LoginRequiredError, OAuth, sign_out, stored_auth
from mcploom.errors import AuthError
from tests.auth.wire import ERAS
from tests.auth.world import browse, whoami

pytestmark = pytest.mark.anyio

SAMPLE = {
    "version": 1,
    "resource": "https://notes.test/mcp",
    "issuer": {"issuer": "https://login.test", "token_endpoint": "https://login.test/token"},
    "client": {"client_id": "app", "redirect_uri": "http://127.0.0.1:4000/callback", "dynamic": True},
    "scopes": ["read"],
    "tokens": {
        "access_token": "access",
        "refresh_token": "refresh",
        "scheme": "Bearer",
        "issued_at": 1800000000.0,
        "expires_at": 1800003600.0,
    },
}
CALLER = """
import sys
from mcploom import SyncClient
from mcploom.auth import stored_auth
with SyncClient(sys.argv[1], auth=stored_auth(sys.argv[1])) as client:
    print(client.call_tool("whoami").content[0].text)
"""


@pytest.fixture
async def login(url):
    return await OAuth(browser=browse).sign_in(url)


def spoil(login, **changes):
    FileStore().save(login.model_copy(update={"tokens": login.tokens.model_copy(update=changes)}))


async def name_at(url, auth=None):
    async with Client(url, auth=auth or stored_auth(url)) as client:
        return await whoami(client)


async def test_a_restart_refreshes_without_the_user(provider, url, login, skip_ahead):
    skip_ahead(4000)
    assert await name_at(url, OAuth(browser=browse)) == "alice"
    assert (len(provider.asked), provider.requests["refresh_token"]) == (1, 1)


async def test_a_refused_token_is_refreshed_although_it_has_not_expired(provider, url, login):
    spoil(login, access_token="withdrawn")
    assert await name_at(url) == "alice"
    assert provider.requests["refresh_token"] == 1


@pytest.mark.parametrize("era", ERAS)
async def test_calls_at_once_share_one_refresh(provider, url, login, skip_ahead, era):
    provider.token_delay = 0.2
    async with Client(url, auth=stored_auth(url), revision=era) as client:
        skip_ahead(4000)
        async with anyio.create_task_group() as tasks:
            for _ in range(20):
                tasks.start_soon(whoami, client)
    assert provider.requests["refresh_token"] == 1


@pytest.mark.parametrize("change", [{"expires_at": 1}, {"access_token": "withdrawn"}], ids=str)
async def test_processes_at_once_share_one_refresh(provider, url, login, change):
    spoil(login, **change)
    provider.token_delay = 2

    async def call():
        assert (await anyio.run_process([sys.executable, "-c", CALLER, url])).stdout.strip() == b"alice"

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(call)
    assert provider.requests["refresh_token"] == 1
    assert FileStore().get(login.key).tokens.refresh_token == provider.tokens[-1].refresh_token


async def test_a_client_with_an_old_token_takes_the_newer_one(provider, url, login, skip_ahead):
    async with Client(url, auth=stored_auth(url)) as sleeper:
        skip_ahead(4000)
        await name_at(url)
        newer = FileStore().get(login.key)
        assert await whoami(sleeper) == "alice"
    assert (FileStore().get(login.key), provider.requests["refresh_token"]) == (newer, 1)


async def test_cancelling_a_call_in_mid_refresh_does_not_lose_the_login(provider, url, login, skip_ahead):
    provider.token_delay = 0.5
    async with Client(url, auth=stored_auth(url)) as client:
        skip_ahead(4000)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(whoami, client)
            while not provider.requests["refresh_token"]:
                await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()
    assert await name_at(url) == "alice"
    assert provider.requests["refresh_token"] == 1


async def test_nor_does_asyncios_own_cancellation(provider, url, login, skip_ahead):
    provider.token_delay = 0.5
    async with Client(url, auth=stored_auth(url)) as client:
        skip_ahead(4000)
        call = asyncio.create_task(whoami(client))
        while not provider.requests["refresh_token"]:
            await anyio.sleep(0.01)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
    assert await name_at(url) == "alice"
    assert provider.requests["refresh_token"] == 1


async def test_an_outage_of_the_issuer_does_not_lose_the_login(provider, url, login):
    spoil(login, expires_at=1)
    provider.down = True
    with pytest.raises(AuthError, match="HTTP 503"):
        await name_at(url)
    provider.down = False
    assert await name_at(url) == "alice"


async def test_a_login_that_has_ended_needs_the_user_again(provider, url, login):
    spoil(login, expires_at=1)
    provider.tokens.clear()
    provider.clients.clear()
    with pytest.raises(LoginRequiredError, match=f"Run: mcploom login {url}$"):
        await name_at(url)
    provider.user = "bob"
    assert await name_at(url, OAuth(browser=browse)) == "bob"


async def test_a_running_client_does_not_undo_a_sign_out(url, login, skip_ahead):
    async with Client(url, auth=stored_auth(url)) as client:
        await sign_out(url)
        skip_ahead(4000)
        with pytest.raises(LoginRequiredError):
            await whoami(client)
    assert FileStore().logins() == []


async def test_only_the_user_can_read_the_store(login):
    folder = FileStore().folder
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]} == {0o700, 0o600}


def test_the_stored_format(tmp_path):
    (tmp_path / "sample.login.json").write_text(json.dumps(SAMPLE))
    (login,) = FileStore(tmp_path).find("https://NOTES.test:443/mcp/")
    assert (login.key, login.tokens.refresh_token) == (("https://login.test", SAMPLE["resource"]), "refresh")
    FileStore(tmp_path / "copy").save(login)
    (saved,) = (tmp_path / "copy").iterdir()
    assert (saved.name, json.loads(saved.read_text())) == (
        "dffa7fcfbb31080757e7a1217efaeb57.login.json",
        SAMPLE,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"version": 2}', "newer mcploom"), ("", "damaged"), ('{"version": 1}', "damaged")],
)
async def test_a_file_that_cannot_be_read_is_named_and_kept(url, login, caplog, content, cause):
    (path,) = FileStore().folder.glob("*.json")
    path.with_name("another.login.json").write_text(content)
    assert await name_at(url) == "alice"
    assert cause in caplog.text
    path.write_text(content)
    with pytest.raises(AuthError, match=f"{path.name}.*{cause}"):
        await OAuth(browser=browse).sign_in(url)
    assert path.read_text() == content
