"""Servers that others wrote: the official SDK's, and the reference servers."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from mcploom.client import Client, Stdio
from tests.client.fakes import NEW, OLD, SERVERS, Site, serving
from tests.support import needs

pytestmark = pytest.mark.anyio

PATHS = {"sse": "sse", "streamable-http": "mcp", "streamableHttp": "mcp"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@contextmanager
def started(command, transport):
    """The target for a server that takes its transport as an argument, and its port from PORT."""
    if transport == "stdio":
        yield Stdio(command[0], [*command[1:], transport])
        return
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    env = os.environ | {"PORT": str(port)}
    with subprocess.Popen([*command, transport], env=env, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as knock:
                    if knock.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/{PATHS[transport]}"
        finally:
            process.kill()


def npm(name, *args, **options):
    node, script = needs.node_command(f"mcp-server-{name}")
    return Stdio(node, [script, *args], **options)


def pypi(name, *args):
    return Stdio(needs.peer("sdk1", "bin", "python"), ["-m", f"mcp_server_{name}", *args])


async def said(client, name, arguments=None, **options):
    result = await client.call_tool(name, arguments, **options)
    assert not result.is_error, result
    return "\n".join(each.text for each in result.content)


def ada(_):
    return {"action": "accept", "content": {"name": "Ada"}}


@pytest.mark.parametrize("transport", ["stdio", "streamable-http", "sse"])
@pytest.mark.parametrize("sdk", [1, 2])
async def test_official_sdk(sdk, transport):
    python = sys.executable if sdk == 2 else needs.peer("sdk1", "bin", "python")
    newest = NEW if sdk == 2 and transport != "sse" else OLD
    with started([python, SERVERS / "official.py"], transport) as target:
        for revision in (None, "2025-06-18"):
            async with Client(target, revision=revision, on_elicit=ada) as client:
                assert (client.revision, client.server_info.name) == (revision or newest, "official")
                reports = []
                added = await client.call_tool("add", {"a": 1, "b": 2}, on_progress=reports.append)
                assert (added.structured_content, [each.total for each in reports]) == ({"result": 3}, [2])
                assert await said(client, "greet") == "Hello, Ada"
                assert (await client.read_resource("greeting://Bo")).contents[0].text == "Hi Bo"
                assert (await client.get_prompt("review", {"code": "x"})).messages[
                    0
                ].content.text == "Review x"
                await client.ping()


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
async def test_everything(transport, tmp_path):
    def sample(_):
        return {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Sampled!"}}

    logs, reports = [], []
    options = {"on_elicit": ada, "on_sample": sample, "roots": [tmp_path], "on_log": logs.append}
    with started(needs.node_command("mcp-server-everything"), transport) as target:
        async with Client(target, **options) as client:
            assert "5" in await said(client, "get-sum", {"a": 2, "b": 3})
            assert "temperature" in await said(client, "get-structured-content", {"location": "Chicago"})
            steps = {"duration": 0.2, "steps": 2}
            await said(client, "trigger-long-running-operation", steps, on_progress=reports.append)
            assert [each.progress for each in reports] == [1, 2]
            assert "Sampled!" in await said(client, "trigger-sampling-request", {"prompt": "Hi"})
            assert "Ada" in await said(client, "trigger-elicitation-request", {})
            assert tmp_path.as_uri() in await said(client, "get-roots-list", {})
            assert (await client.list_prompts()).prompts
            assert (await client.list_resource_templates()).resource_templates
            uri = (await client.list_resources()).resources[0].uri
            assert (await client.read_resource(uri)).contents
            async with client.listen(resource_subscriptions=[uri]) as events:
                await said(client, "toggle-subscriber-updates", {})
                assert (await anext(events)).params.uri == uri
            assert logs


async def test_filesystem(tmp_path):
    path = str(tmp_path / "é.txt")
    async with Client(npm("filesystem", tmp_path)) as client:
        await said(client, "write_file", {"path": path, "content": "a\u2028b" * 100_000})
        assert await said(client, "read_text_file", {"path": path}) == "a\u2028b" * 100_000
        assert (await client.call_tool("read_text_file", {"path": path + "x"})).is_error


async def test_memory(tmp_path):
    async with Client(npm("memory", env={"MEMORY_FILE_PATH": str(tmp_path / "graph.jsonl")})) as client:
        entity = {"name": "Ada", "entityType": "person", "observations": []}
        await said(client, "create_entities", {"entities": [entity]})
        assert (await client.call_tool("read_graph", {})).structured_content["entities"] == [entity]


async def test_sequential_thinking():
    thought = {"thought": "Hm", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False}
    async with Client(npm("sequential-thinking")) as client:
        assert (await client.call_tool("sequentialthinking", thought)).structured_content[
            "thoughtNumber"
        ] == 1


async def test_git(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "new.txt").touch()
    async with Client(pypi("git")) as client:
        assert "new.txt" in await said(client, "git_status", {"repo_path": str(tmp_path)})


async def test_time():
    async with Client(pypi("time")) as client:
        assert "+09:00" in await said(client, "get_current_time", {"timezone": "Asia/Tokyo"})


async def test_fetch():
    with serving(Site()) as site:
        site.raw["GET"] = lambda request: request.reply(200, b"A plain page", content_type="text/plain")
        async with Client(pypi("fetch", "--ignore-robots-txt", "--allow-private-ips")) as client:
            assert "A plain page" in await said(client, "fetch", {"url": site.url, "raw": True})
