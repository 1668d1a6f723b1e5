"""`mcploom diff` and `mcploom snapshot`, on files and on running servers."""

import json
import socket
import sys
import threading

import pytest
import uvicorn

from mcploom import Server
from mcploom_codegen.diff import assert_compatible, compare
from tests.diff.support import contract, facts, mcploom, save

SERVER = """
from mcploom import Server

server = Server("demo")

@server.tool
def count(text: str) -> {returns}:
    return len(text)

@server.prompt
def greet(name: str) -> str:
    return name

if __name__ == "__main__":
    server.run()
"""
CHANGE = ("type-changed", "count", "output.result", ("clients",))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "old.py").write_text(SERVER.format(returns="int"))
    (tmp_path / "new.py").write_text(SERVER.format(returns="str"))
    return tmp_path


def changes(run):
    found = json.loads(run.stdout)["changes"]
    assert all(list(each) == ["rule", "subject", "path", "message", "breaks"] for each in found)
    return [(each["rule"], each["subject"], each["path"], tuple(each["breaks"])) for each in found]


def test_check_fails_only_on_a_break(tmp_path):
    some, none = save(tmp_path / "some.json", contract()), save(tmp_path / "none.json", {"tools": []})
    runs = [
        mcploom("diff", *args) for args in ([some, none], [some, none, "--check"], [none, some, "--check"])
    ]
    assert [run.returncode for run in runs] == [0, 1, 0]
    assert runs[1].stdout.splitlines()[2:] == ["Breaks clients", "  t: tool removed"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdin")
def test_a_contract_from_a_pipe(tmp_path):
    none = save(tmp_path / "none.json", {"tools": []})
    run = mcploom("diff", "/dev/stdin", none, "--format", "json", input=json.dumps(contract()))
    assert changes(run) == [("tool-removed", "t", "", ("clients",))]


def test_a_snapshot_is_stable_and_compares_with_a_server_file(folder):
    assert "tools: 1, prompts: 1" in mcploom("snapshot", "old.py", "--out", "old.json", cwd=folder).stdout
    assert (
        mcploom("snapshot", "--", sys.executable, "old.py", cwd=folder).stdout
        == (folder / "old.json").read_text()
    )
    assert changes(mcploom("diff", "old.json", "new.py", "--format", "json", cwd=folder)) == [CHANGE]


def test_two_commands(folder):
    old, new = (["--", sys.executable, name] for name in ("old.py", "new.py"))
    assert changes(mcploom("diff", "--format", "json", *old, *new, cwd=folder)) == [CHANGE]


def test_a_variable_reaches_the_side_that_is_started(folder):
    (folder / "new.py").write_text("import os\n" + SERVER.format(returns="eval(os.environ['KIND'])"))
    mcploom("snapshot", "old.py", "--out", "old.json", cwd=folder)
    command = ["--", sys.executable, "new.py"]
    run = mcploom("diff", "old.json", "--format", "json", "-e", "KIND=str", *command, cwd=folder)
    assert changes(run) == [CHANGE]


def test_a_url_and_a_server_object(folder):
    server = Server("demo")

    @server.tool
    def count(text: str) -> int:
        return len(text)

    served, keys = server.asgi(), set()

    async def app(scope, receive, send):
        keys.add(dict(scope.get("headers", ())).get(b"x-key"))
        await served(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()
        try:
            assert_compatible(url, server)
            report = compare(f"{url}?key=secret", folder / "new.py", headers={"X-Key": "k"})
        finally:
            web.should_exit = True
            thread.join()
    assert facts(report) == {CHANGE, ("prompt-added", "greet", "", ())}
    assert report.old == url
    assert b"k" in keys


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["diff", "2025-11-25", "2031-01-01"], "no model of revision 2031-01-01"),
        (["diff", "2025-11-25", "some.json"], "compare two of a kind"),
        (["diff", "some.json", "absent.json"], "no file absent.json"),
        (["diff", "some.json", "cut.json"], "cut.json: line 1"),
        (["diff", "some.json", "notes.json"], "notes.json is not a contract"),
        (["diff", "some.json", "some.json", "-H", "A: b"], "--header is for a server at a URL"),
        (["diff", "2025-06-18", "2025-11-25", "-e", "A=b"], "--env is for a server that is started here"),
        (["diff", "pets.json", "pets.json"], "pets.json is not an MCP schema"),
        (["diff", ".", "2025-11-25"], "not a package"),
        (["diff", "some.json", "some.json", "--scan", "absent"], "no file or folder absent"),
        (["snapshot", "some.json", "--out", "notes.json"], "notes.json exists and is not a contract"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(args, cause, tmp_path):
    save(tmp_path / "some.json", contract())
    save(tmp_path / "notes.json", {"keep": "me"})
    save(tmp_path / "pets.json", {"$defs": {"Pet": {"type": "string"}}})
    (tmp_path / "cut.json").write_text('{"tools": [')
    run = mcploom(*args, cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr and "Traceback" not in run.stderr
    assert json.loads((tmp_path / "notes.json").read_text()) == {"keep": "me"}
