"""`mcploom login` and `logout`, and the commands and hosts that use their tokens."""

import json
import subprocess
import sys
import webbrowser

import anyio
import httpx
import pytest
from click.testing import CliRunner

from mcploom import Host
from mcploom_codegen.cli import main
from tests.auth.world import browse

MCPLOOM = [sys.executable, "-m", "mcploom_codegen"]


@pytest.fixture(autouse=True)
def user_at_the_browser(monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda link: anyio.run(browse, link))


def run(*words, status=0):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_from_login_to_logout(provider, url):
    assert f"Run: mcploom login {url}" in run("call", url, "whoami", status=1)
    shown = run("login", url)
    assert f"Signed in to {url}" in shown
    assert "alice" in run("call", url, "whoami")

    advice = run("call", url, "erase", status=1)
    assert "--scope=" in advice
    run("login", url, f"--scope={advice.partition('--scope=')[2].strip().rstrip(chr(39))}")
    assert "erased" in run("call", url, "erase")

    listed = run("login")
    assert listed.startswith(f"{url}  at {provider.issuer}")
    assert not any(record.access_token in shown + listed for record in provider.tokens)
    assert run("logout", url) == f"Signed out of {url}\n"
    assert provider.tokens[-1].revoked
    assert "not signed in" in run("login")
    run("call", url, "whoami", status=1)


def test_a_host_uses_the_login_for_a_configured_server(url, tmp_path):
    config = tmp_path / "mcp.json"
    config.write_text(json.dumps({"mcpServers": {"notes": {"url": url}}}))

    async def use():
        async with Host.from_config(config, approve=lambda *call: True) as host:
            return host.failures or (await host.call_tool("notes_whoami", {})).content[0].text

    assert "mcploom login" in str(anyio.run(use))
    run("login", f"{config}#notes")
    assert anyio.run(use) == "alice"


def test_logout_forgets_although_the_issuer_is_down(provider, url, caplog):
    run("login", url)
    provider.down = True
    assert f"Signed out of {url}" in run("logout", "--all")
    assert "not revoked" in caplog.text
    assert "not signed in" in run("logout", url)


@pytest.mark.parametrize("pastes", [True, False])
def test_login_without_a_browser(url, pastes):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*MCPLOOM, "login", url, "--no-browser"], text=True, **pipes) as login:
        link = next(line.strip() for line in login.stderr if "http://" in line)
        if pastes:
            print("\n", httpx.get(link, trust_env=False).headers["location"], file=login.stdin, flush=True)
        else:
            anyio.run(browse, link)
        assert login.wait(60) == 0
    assert "alice" in run("call", url, "whoami")


def test_a_refusal_fails_and_bad_usage_is_named(provider, url):
    provider.user = None
    assert "access_denied" in run("login", url, status=1)
    assert "not at a URL" in run("login", "notes:server", status=2)
    assert "must use HTTPS" in run("login", "http://notes.test/mcp", status=2)
    assert "issuer" in run("login", url, "--client-id=a", "--client-secret=b", status=2)
    assert "either a TARGET or --all" in run("logout", status=2)
