import json
import socket
from contextlib import suppress

import anyio
import httpx
import psutil
import pytest

from mcploom import Client, Host, Stdio, SyncClient
from mcploom.errors import InternalError, MCPError
from mcploom_protocol import LATEST, REVISIONS
from tests.cli.running import MCPLOOM, SHOP, mcploom, on_http

SOURCE = """
import os
from mcploom import Server
import words

server = Server("reloaded")
server.add_tool(lambda: str(os.getpid()), name=words.NAME)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app.py").write_text(SOURCE)
    (tmp_path / "words.py").write_text("NAME = 'one'")
    return tmp_path


def test_options_for_http_need_http():
    assert "--allowed-host needs --http" in mcploom("run", SHOP, "--allowed-host", "a", status=2).stderr
    assert "written in Python" in mcploom("run", "http://127.0.0.1/mcp", status=2).stderr


@pytest.mark.parametrize("more", [[], ["--reload"]])
def test_allowed_hosts(more):
    with on_http(SHOP, "--allowed-host", "a.example", "--allowed-host", "b.example", *more) as url:
        for name in ("a.example", "b.example"):
            with SyncClient(url, headers={"Host": name}) as client:
                assert client.server_info.name == "shop"
        assert httpx.post(url, json={}, headers={"Host": "c.example"}).status_code in (403, 421)


def test_settings_reach_the_servers_run(tmp_path):
    (tmp_path / "spy.py").write_text(
        "import json, mcploom\nclass Spy(mcploom.Server):\n"
        "    def run(self, *args, **options): print(json.dumps([args, options]))\nserver = Spy('spy')"
    )
    flags = ["--http", "--workers=3", "--port=0", "--host=::1", "--allow-anonymous"]
    options = {"workers": 3, "port": 0, "host": "::1", "allow_anonymous": True}
    assert json.loads(mcploom("run", tmp_path / "spy.py", *flags).stdout) == [["http"], options]


def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in mcploom("run", SHOP, "--http", "--port", port, status=2).stderr


@pytest.mark.anyio
@pytest.mark.parametrize("revision", [REVISIONS[-2], LATEST])
async def test_a_stdio_connection_outlives_edits_good_and_bad(project, revision):
    reloading = Stdio(MCPLOOM[0], [*MCPLOOM[1:], "run", project / "app.py", "--reload"])
    async with Host({"s": reloading}, approve=lambda *call: True, revision=revision) as host:
        first = psutil.Process(int((await host.call_tool("s_one")).content[0].text))
        runner = first.parent()

        (project / "words.py").write_text("NAME = 'two'")
        await host.wait_for(lambda: list(host.tools) == ["s_two"])
        assert not first.is_running()

        (project / "words.py").write_text("NAME = ")
        with pytest.raises(InternalError, match="starts again when its source changes"), anyio.fail_after(60):
            while True:
                await host.call_tool("s_two")
                await anyio.sleep(0.05)

        (project / "words.py").write_text("NAME = 'six'")
        await host.wait_for(lambda: list(host.tools) == ["s_six"])
        last = psutil.Process(int((await host.call_tool("s_six")).content[0].text))
        assert last.parent() == runner
    assert not runner.is_running() and not last.is_running()


@pytest.mark.anyio
async def test_reload_on_http(project):
    async def names():
        with suppress(MCPError):
            async with Client(url) as client:
                return [tool.name for tool in (await client.list_tools()).tools]

    with on_http(project / "app.py", "--reload") as url, anyio.fail_after(60):
        assert await names() == ["one"]
        (project / "words.py").write_text("NAME = 'two'")
        while await names() != ["two"]:
            await anyio.sleep(0.1)
