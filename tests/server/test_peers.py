"""Clients that others wrote use the tracker, and a server written for the official SDK runs here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import mcp
import pytest

from tests.server.peer import NEW, OLD, HTTPPeer, accept
from tests.server.serving import run_over_http
from tests.support import needs

TRACKER = str(needs.ROOT / "examples" / "tracker.py")
TOOLS = ["create_issue", "get_issue", "search_issues", "update_issue", "add_comment", "delete_issue"]
eras = pytest.mark.parametrize(("mode", "revision"), [("legacy", OLD), ("auto", NEW)])


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracker")
    return {**os.environ, "HOME": str(folder), "TRACKER_DB": str(folder / "issues.db")}


@pytest.fixture(scope="module")
def url(env):
    with run_over_http(TRACKER, Path(env["HOME"], "log"), env=env) as url:
        yield url


@pytest.fixture(params=["stdio", "http"])
def target(request):
    return [sys.executable, TRACKER] if request.param == "stdio" else [request.getfixturevalue("url")]


def output_of(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@eras
@pytest.mark.anyio
async def test_the_official_python_client(target, env, mode, revision):
    async def agree(context, params):
        return mcp.types.ElicitResult(action="accept", content={"value": True})

    server = (
        mcp.StdioServerParameters(command=target[0], args=target[1:], env=env) if target[1:] else target[0]
    )
    async with mcp.Client(server, mode=mode, elicitation_callback=agree) as client:
        assert client.protocol_version == revision
        assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
        number = (await client.call_tool("create_issue", {"title": "Écran noir"})).structured_content[
            "number"
        ]
        read = await client.read_resource(f"tracker://issues/{number}")
        assert json.loads(read.contents[0].text)["title"] == "Écran noir"
        assert "Écran noir" in (await client.get_prompt("triage")).messages[1].content.text
        assert "Deleted" in (await client.call_tool("delete_issue", {"number": number})).content[0].text
        assert (await client.call_tool("get_issue", {"number": number})).is_error


@eras
def test_the_official_typescript_client(target, env, mode, revision):
    script = Path(__file__).with_name("tracker_client.mjs").read_text()
    # Read from stdin, a script finds its imports from the working folder.
    command = [needs.peer("node", "bin", "node"), "--input-type=module", "-", mode, *target]
    seen = output_of(command, input=script, cwd=needs.peer("npm"), env=env)
    assert seen == {
        "revision": revision,
        "tools": TOOLS,
        "title": "Écran noir",
        "messages": 2,
        "asked": 1,
        "gone": True,
    }


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspector(target, env, era):
    def inspect(*options):
        command = [*needs.node_command("mcp-inspector"), "--cli", *target, "--protocol-era", era, *options]
        variable = ["-e", f"TRACKER_DB={env['TRACKER_DB']}"] if target[1:] else []
        return output_of([*command, *variable], env=env, stdin=subprocess.DEVNULL)

    assert [tool["name"] for tool in inspect("--method", "tools/list", "--strict")["tools"]] == TOOLS
    made = inspect(
        "--method", "tools/call", "--tool-name", "create_issue", "--tool-arg", "title=A", 'labels=["ui"]'
    )
    assert made["structuredContent"]["labels"] == ["ui"]


def test_the_tracker_tracks(tmp_path):
    env = {**os.environ, "TRACKER_DB": str(tmp_path / "issues.db")}
    with run_over_http(TRACKER, tmp_path / "log", env=env) as url, HTTPPeer(url, NEW) as peer:
        for id in [peer.start_call("create_issue", title="100% CPU", labels=["bug"]) for _ in range(12)]:
            assert not peer.response(id)["result"].get("isError")
        peer.listen(resourceSubscriptions=["tracker://issues/2"])
        assert peer.value("update_issue", number=2, status="closed", labels=[])["title"] == "100% CPU"
        peer.notification("resources/updated")
        assert peer.value("add_comment", number=2, text="Fixed")["comments"] == [
            {"author": "anonymous", "text": "Fixed"}
        ]
        assert json.loads(peer.read("tracker://counts")["text"]) == {"open": 11, "closed": 1}

        first = peer.value("search_issues", text="% cpu", label="bug", limit=9)
        rest = peer.value("search_issues", status="open", before=first["next_before"])
        assert ([each["number"] for each in rest["issues"]], rest["next_before"]) == ([3, 1], None)
        assert peer.value("search_issues", text="' OR 1 --")["issues"] == []
        template = {"type": "ref/resource", "uri": "tracker://issues/{number}"}
        found = peer.request(
            "completion/complete", {"ref": template, "argument": {"name": "number", "value": "1"}}
        )
        assert found["completion"]["values"] == ["12", "11", "10", "1"]

        assert "kept" in peer.text("delete_issue", number=2, answers=[accept(value=False)])
        assert "Deleted" in peer.text("delete_issue", number=2, answers=[accept(value=True)])
        assert "no issue 2" in peer.failure("add_comment", number=2, text="Late")
        assert peer.refusal("resources/read", {"uri": "tracker://issues/2"}).code == -32602
        assert "title" in peer.failure("create_issue", title=" ")


OFFICIAL = '''
mcp = MCPServer("Demo")


@mcp.tool()
def add(a: int, b: int) -> int:
    """Add two numbers"""
    return a + b


@mcp.resource("greeting://{name}")
def greeting(name: str) -> str:
    """Greet someone by name"""
    return f"Hello, {name}!"


if __name__ == "__main__":
    mcp.run(transport="stdio")
'''


@pytest.mark.anyio
@pytest.mark.parametrize(
    "line", ["from mcp.server.mcpserver import MCPServer", "from mcploom import Server as MCPServer"]
)
async def test_a_server_for_the_official_sdk_needs_only_another_import(line, tmp_path):
    (tmp_path / "demo.py").write_text(line + OFFICIAL)
    async with mcp.Client(
        mcp.StdioServerParameters(command=sys.executable, args=[str(tmp_path / "demo.py")])
    ) as client:
        (tool,) = (await client.list_tools()).tools
        assert (tool.name, tool.description, tool.input_schema["required"]) == (
            "add",
            "Add two numbers",
            ["a", "b"],
        )
        result = await client.call_tool("add", {"a": 1, "b": 2})
        assert (result.structured_content, result.content[0].text) == ({"result": 3}, "3")
        (contents,) = (await client.read_resource("greeting://Ada%20L")).contents
        assert (contents.text, contents.mime_type) == ("Hello, Ada L!", "text/plain")
