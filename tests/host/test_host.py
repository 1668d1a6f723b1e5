import json
import re
import socket
import subprocess
import sys
import threading

import anyio
import psutil
import pytest

from mcploom import Client, Context, Host, Server, Stdio
from mcploom.errors import (
    CallDeniedError,
    CallTimeoutError,
    ConfigError,
    InvalidParamsError,
    InvalidValueError,
    ServerExitedError,
    TransportError,
)
from mcploom_protocol import LATEST, REVISIONS
from tests.support import needs

pytestmark = pytest.mark.anyio

SERVER = str(needs.ROOT / "tests" / "cli" / "shop.py")
SHOP = {"command": sys.executable, "args": [SERVER]}


def allow(server, tool, arguments):
    return True


def serving(*names, label="server"):
    """A server whose tools say where they ran."""
    server = Server(label)
    for name in names:
        add(server, name)
    return server


def add(server, name):
    async def answer(**arguments):
        return f"{server.name}/{name}"

    server.add_tool(answer, definition={"name": name, "inputSchema": {"type": "object"}})


async def text_of(host, name, arguments=None):
    return (await host.call_tool(name, arguments)).content[0].text


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_tools_prompts_and_resources_of_several_servers(tmp_path, anyio_backend):
    path = tmp_path / "mcp.json"
    path.write_text(json.dumps({"mcpServers": {"a": SHOP, "b": SHOP, "off": {**SHOP, "disabled": True}}}))
    async with Host.from_config(path, approve=allow) as host:
        assert (list(host.clients), host.failures) == (["a", "b"], {})
        assert host.tools["b_add"].name == "b_add"
        assert host.origin("b_add") == ("b", "add")
        assert await text_of(host, "b_add", {"a": 1, "b": 2}) == "3"
        assert (await host.get_prompt("a_review", {"code": "x"})).messages[0].content.text == "Review x"
        assert (await host.read_resource("a_motto")).contents[0].text == "Measure twice"
        with pytest.raises(InvalidParamsError, match="a and b each list shop://motto"):
            await host.read_resource("shop://motto")
        children = [psutil.Process(int(await text_of(host, f"{name}_pid"))) for name in "ab"]
    assert not any(child.is_running() for child in children)
    with pytest.raises(TransportError, match="not open"):
        await host.call_tool("a_pid")


async def test_servers_that_cannot_start_disturb_no_other(monkeypatch):
    monkeypatch.delenv("MISSING_KEY", raising=False)
    config = {
        "good": {"command": "python", "args": [SERVER], "env": {"ONLY": "one"}},
        "absent": {"command": "no-such-command-anywhere"},
        "crash": {"command": sys.executable, "args": ["-c", "import sys; sys.exit('no licence')"]},
        "unset": {**SHOP, "env": {"KEY": "${MISSING_KEY}"}},
        "nonsense": 3,
    }
    monkeypatch.setenv("PATH", sys.executable.rpartition("/")[0])
    async with Host({"mcpServers": config}, approve=allow) as host:
        assert await text_of(host, "good_variable", {"name": "ONLY"}) == "one"
        failures = host.failures
        assert list(failures) == ["absent", "crash", "unset", "nonsense"]
        assert "no-such-command-anywhere" in str(failures["absent"])
        assert isinstance(failures["crash"], ServerExitedError) and "no licence" in failures["crash"].stderr
        assert isinstance(failures["unset"], ConfigError) and "MISSING_KEY" in str(failures["unset"])
        with pytest.raises(InvalidParamsError, match=r"Server 'unset' failed: .*MISSING_KEY"):
            await host.call_tool("unset_add")

        monkeypatch.setenv("MISSING_KEY", "found")
        await host.refresh("unset")
        assert await text_of(host, "unset_variable", {"name": "KEY"}) == "found"
        assert "unset" not in host.failures


async def test_servers_start_together(tmp_path):
    """Each one waits for the other to have started."""
    script = 'touch "$1"; until [ -e "$2" ]; do sleep 0.05; done; exec "$3" "$4"'
    pairs = {"a": "b", "b": "a"}
    servers = {
        name: Stdio("sh", ["-c", script, "sh", name, other, sys.executable, SERVER], cwd=tmp_path)
        for name, other in pairs.items()
    }
    async with Host(servers, approve=allow) as host:
        assert list(host.clients) == ["a", "b"]


async def test_a_slow_server_is_shown_as_late_and_joins_when_ready(tmp_path):
    script = 'until [ -e go ]; do sleep 0.05; done; exec "$0" "$1"'
    slow = Stdio("sh", ["-c", script, sys.executable, SERVER], cwd=tmp_path)
    async with Host({"slow": slow}, approve=allow, startup_timeout=0.2) as host:
        assert isinstance(host.failures["slow"], CallTimeoutError)
        (tmp_path / "go").touch()
        await host.wait_for(lambda: "slow_add" in host.tools)
        assert host.failures == {}


async def test_closing_ends_a_server_that_never_answered(tmp_path):
    mute = Stdio("sh", ["-c", "echo $$ > pid; exec sleep 600"], cwd=tmp_path)
    async with Host({"mute": mute}, approve=allow, startup_timeout=0.1):
        while not (tmp_path / "pid").exists() or not (pid := (tmp_path / "pid").read_text()):
            await anyio.sleep(0.02)
    assert not psutil.pid_exists(int(pid))


async def test_an_http_server_that_comes_up_later_joins_and_its_end_shows():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    async with Host({"web": {"url": f"http://127.0.0.1:{port}/mcp"}}, approve=allow) as host:
        assert isinstance(host.failures["web"], TransportError)
        command = [sys.executable, "-m", "mcploom_codegen", "run", SERVER, "--http", f"--port={port}"]
        with subprocess.Popen(command) as process:
            try:
                await host.wait_for(lambda: "web_add" in host.tools)
                assert await text_of(host, "web_add", {"a": 1, "b": 1}) == "2"
            finally:
                process.kill()
        with pytest.raises(TransportError):
            await host.call_tool("web_add", {"a": 1, "b": 1})
        await host.wait_for(lambda: "web" in host.failures)


@pytest.mark.parametrize("revision", [REVISIONS[-2], LATEST])
async def test_a_server_that_dies_is_started_again_and_its_tools_are_read_anew(revision):
    async with Host({"shop": SHOP}, approve=allow, revision=revision) as host:
        await host.call_tool("shop_grow")
        await host.wait_for(lambda: "shop_grown" in host.tools)
        psutil.Process(int(await text_of(host, "shop_pid"))).kill()
        await host.wait_for(lambda: "shop_grown" not in host.tools)
        assert await text_of(host, "shop_add", {"a": 2, "b": 2}) == "4"


@pytest.mark.parametrize("revision", REVISIONS)
async def test_the_registry_follows_changes(revision):
    server = Server("server", offers=["prompts", "resources"])
    add(server, "first")
    async with Host({"s": server}, approve=allow, revision=revision) as host:
        before = host.tools
        add(server, "second")
        server.add_prompt(lambda: "Hello", name="greet")
        server.add_resource("note://one", lambda: "One", name="note")
        await host.wait_for(lambda: "s_second" in host.tools and host.prompts and host.resources)
        assert (await host.read_resource("note://one")).contents[0].text == "One"
        server.remove_tool("first")
        await host.wait_for(lambda: "s_first" not in host.tools)
        assert list(before) == ["s_first"]
        add(server, "third")
        assert await text_of(host, "s_third") == "server/third"


async def test_names_are_legal_unique_and_lead_to_their_own_tool():
    long = "x" * 80
    listed = {
        "a": ["b_c", "d.e", "d_e", "d/e", f"{long}1", f"{long}2"],
        "a_b": ["c"],
        "café files": ["read"],
        "日本": ["read"],
        "中国": ["read"],
    }
    servers = {name: serving(*tools, label=name) for name, tools in listed.items()}
    async with Host(servers, approve=allow) as host:
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in host.tools)
        answers = {name: await text_of(host, name) for name in host.tools}
    assert sorted(answers.values()) == sorted(f"{name}/{tool}" for name in listed for tool in listed[name])
    assert (answers["a_d_e"], answers["cafe_files_read"]) == ("a/d_e", "café files/read")


async def test_a_name_never_passes_to_another_tool():
    first, second = serving("b_c", label="a"), serving("other", label="a_b")
    async with Host({"a": first, "a_b": second}, approve=allow) as host:
        assert "a_b_c" in host.tools
        first.remove_tool("b_c")
        add(second, "c")
        await host.wait_for(lambda: {host.origin(name)[1] for name in host.tools} == {"other", "c"})
        with pytest.raises(InvalidParamsError, match="Unknown tool 'a_b_c'"):
            await host.call_tool("a_b_c")


@pytest.mark.parametrize("revision", [REVISIONS[0], LATEST])
async def test_resource_templates_are_listed_followed_and_read(revision):
    def with_template(name, template):
        server = Server(name)
        server.resource(template, name="note")(lambda id: f"{name} {id}")
        return server

    a, b = with_template("a", "a://{id}"), with_template("b", "b://{id}")
    async with Host({"a": a, "b": b}, approve=allow, revision=revision) as host:
        assert host.resource_templates["b_note"].uri_template == "b://{id}"
        assert (await host.read_resource("b://7")).contents[0].text == "b 7"
        with pytest.raises(InvalidParamsError, match="Unknown resource"):
            await host.read_resource("c://7")
        a.resource("b://{id}", name="copy")(lambda id: id)
        await host.wait_for(lambda: "a_copy" in host.resource_templates)
        with pytest.raises(InvalidParamsError, match="a and b"):
            await host.read_resource("b://7")


async def test_closing_ends_a_wait_and_a_broken_url_is_named():
    async with Host({"bad": "http://[::1/mcp"}, approve=allow) as host, anyio.create_task_group() as tasks:
        assert "URL is not valid" in str(host.failures["bad"])
        tasks.start_soon(host.aclose)
        with pytest.raises(TransportError, match="not open"):
            await host.wait_for(lambda: False, timeout=10)


async def test_arguments_as_json_text_are_refused_by_name():
    async with Host({"s": serving("t")}, approve=allow) as host:
        with pytest.raises(InvalidValueError, match="s_t must be a dict"):
            await host.call_tool("s_t", "{}")


@pytest.mark.parametrize("choice", [{"disabledTools": ["add"]}, {"includeTools": ["pid"]}])
async def test_tools_that_the_config_switches_off_are_not_there(choice):
    async with Host({"shop": SHOP | choice}, approve=allow) as host:
        assert "shop_pid" in host.tools
        with pytest.raises(InvalidParamsError):
            await host.call_tool("shop_add", {"a": 1, "b": 1})


@pytest.mark.parametrize("verdict", [False, None, "no", 1])
async def test_only_true_lets_a_call_through(verdict):
    server, calls, asked = Server("s"), [], []
    server.add_tool(lambda: calls.append(1), name="wipe.all")

    async def approve(*question):
        asked.append(question)
        return verdict

    async with Host({"s": server}, approve=approve) as host:
        with pytest.raises(CallDeniedError, match="s_wipe_all"):
            await host.call_tool("s_wipe_all")
    assert (asked, calls) == ([("s", "wipe.all", {})], [])


async def test_what_was_approved_is_what_is_sent_and_a_waiting_approval_blocks_nothing():
    arguments, shown, go = {"tags": ["safe"]}, threading.Event(), threading.Event()

    def approve(server, tool, seen):
        seen["tags"].append("from approve")
        shown.set()
        return go.wait(60)

    async def meddle():
        await anyio.to_thread.run_sync(shown.wait)
        arguments["tags"].append("afterwards")
        go.set()

    async with Host({"shop": SHOP}, approve=approve) as host, anyio.create_task_group() as tasks:
        tasks.start_soon(meddle)
        assert json.loads(await text_of(host, "shop_mirror", arguments)) == {"tags": ["safe"]}


async def test_callbacks_learn_which_server_asks():
    server = Server("claims-to-be-another")

    @server.tool
    async def ask(ctx: Context) -> str:
        return (await ctx.elicit("Name?", str)).data

    def on_elicit(name, question):
        [field] = question.to_wire()["requestedSchema"]["properties"]
        return {"action": "accept", "content": {field: f"{name}: {question.message}"}}

    async with Host({"s": server}, approve=allow, on_elicit=on_elicit) as host:
        assert await text_of(host, "s_ask") == "s: Name?"


async def test_a_ready_made_client_and_the_callers_own_exception():
    host = Host({"s": Client(serving("t"), revision=REVISIONS[0])}, approve=allow)
    for _ in range(2):
        with pytest.raises(KeyError):
            async with host:
                assert host.clients["s"].revision == REVISIONS[0]
                with pytest.raises(InvalidParamsError, match="Did you mean 's_t'"):
                    await host.call_tool("s_tt")
                raise KeyError


async def test_reference_servers(tmp_path):
    (tmp_path / "note.txt").write_text("from disk")
    node, files = needs.node_command("mcp-server-filesystem")
    config = {
        "files": {"command": node, "args": [files, str(tmp_path)]},
        "all": {"command": node, "args": needs.node_command("mcp-server-everything")[1:]},
        "time": {"command": needs.peer("sdk1", "bin", "mcp-server-time")},
    }
    async with Host(config, approve=allow, startup_timeout=120) as host:
        assert host.failures == {}
        assert (
            await text_of(host, "files_read_text_file", {"path": str(tmp_path / "note.txt")}) == "from disk"
        )
        assert "UTC" in await text_of(host, host.search("the current time")[0].name, {"timezone": "UTC"})
        assert (await host.read_resource(next(iter(host.resources)))).contents


def test_the_example_follows_a_new_tool_in_both_eras():
    output = subprocess.check_output([sys.executable, needs.ROOT / "examples" / "host.py"], text=True)
    assert re.findall(r"(?m)^(\S+): \['shop_install_saw'\]", output) == ["2026-07-28", "2025-11-25"]
    assert output.count("shop_cut gave {'result': 80.0}") == 2
