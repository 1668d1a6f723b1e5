"""The life of a server's process on standard input and output."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from tests.server.peer import NEW, OLD, PATIENCE, Peer, StdioPeer, text_of, unique, until
from tests.server.serving import subject_process

ways = pytest.mark.parametrize("kind", ["stdio", "stdio-trio", "stdio-threads"])


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def started(peer, name, **arguments):
    id = peer.start_call(name, tag=(tag := unique()), **arguments)
    until(lambda: peer.value("journal", tag=tag))
    return id


@ways
@pytest.mark.parametrize("revision", [OLD, NEW])
def test_calls_in_flight_finish_when_stdin_closes(kind, revision, log):
    with StdioPeer(subject_process(kind, log, {"shutdown_grace": 1000}), revision) as peer:
        peer.listen(toolsListChanged=True)
        id = peer.start_call("wait", tag="a", seconds=0.2)
        peer.start_call("roots")
        peer.process.stdin.close()
        assert text_of(peer.response(id)["result"]) == "waited"
        assert peer.process.wait(PATIENCE) == 0
    assert log.read_text() == "The lifespan ended\n"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("block", {}), *(("get_stuck", {"how": how}) for how in ("anyio", "executor", "loop"))],
    ids=["own thread", "anyio's thread", "asyncio's thread", "deaf to cancellation"],
)
def test_the_process_exits_although_a_call_is_stuck(name, arguments, log):
    with StdioPeer(subject_process("stdio", log, {"shutdown_grace": 0.05}), NEW) as peer:
        id = started(peer, name, **arguments)
        peer.process.stdin.close()
        if arguments.get("how") in (None, "executor"):
            assert "stopping" in peer.response(id)["error"]["message"]
        assert peer.process.wait(PATIENCE) == 0
    assert "The lifespan ended" in log.read_text()


@ways
def test_an_exit_in_a_task_of_the_handler_ends_only_its_call(kind, log):
    with StdioPeer(subject_process(kind, log), NEW) as peer:
        assert "Internal error" in peer.failure("exit_in_a_task")
        assert peer.value("add", a=1) == 11


@pytest.mark.parametrize("kind", ["stdio", "stdio-trio"])
def test_stdin_and_stdout_may_be_files(kind, log, tmp_path):
    peer = Peer(OLD)
    hello = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "file", "version": "1"}}
    messages = [peer.message("initialize", hello)]
    messages += [
        peer.message("tools/call", {"name": "echo", "arguments": {"text": "é" * n}}) for n in range(500)
    ]
    # With blank lines, and no end to the last line.
    (tmp_path / "in").write_text("\r\n\r\n".join(map(json.dumps, messages)))
    with (tmp_path / "in").open("rb") as stdin, (tmp_path / "out").open("wb") as stdout:
        assert (
            subject_process(kind, log, {"shutdown_grace": 1000}, stdin=stdin, stdout=stdout).wait(PATIENCE)
            == 0
        )
    results = {
        each["id"]: each["result"] for each in map(json.loads, (tmp_path / "out").read_text().splitlines())
    }
    assert [text_of(results[each["id"]]) for each in messages[1:]] == ["é" * n for n in range(500)]


@pytest.mark.parametrize("kind", ["stdio", "stdio-threads"])
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_subscriptions_and_the_lifespan(kind, stop, log):
    with StdioPeer(subject_process(kind, log), NEW) as peer:
        id = peer.start("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        peer.notification("subscriptions/acknowledged")
        peer.process.send_signal(stop)
        assert peer.response(id)["result"]["resultType"] == "complete"
        assert peer.process.wait(PATIENCE) == 0
    assert log.read_text() == "The lifespan ended\n"


@ways
@pytest.mark.parametrize("closed", ["stdin", "stdout"])
def test_the_process_exits_when_its_client_no_longer_reads(kind, closed, log):
    call = Peer(NEW).message("tools/call", {"name": "text_of_size", "arguments": {"size": 5_000_000}})
    with subject_process(kind, log, {"shutdown_grace": 0.05}) as process:
        try:
            process.stdin.write(json.dumps(call).encode() + b"\n")
            process.stdin.flush()
            process.stdout.read(1)
            getattr(process, closed).close()
            # A closed pipe shows only when something is written to it.
            with suppress(BrokenPipeError):
                while closed == "stdout" and process.poll() is None:
                    os.write(process.stdin.fileno(), b"{}\n")
                    time.sleep(0.05)
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert "Traceback" not in log.read_text()


def test_a_request_before_initialize_says_what_is_missing(log):
    peer = StdioPeer(subject_process("stdio", log), OLD)
    try:
        assert peer.request("ping") == {}
        assert "initialize" in peer.refusal("tools/list").message
        assert peer.refusal("initialize", {"protocolVersion": OLD}).code == -32602
        hello = {
            "protocolVersion": "1999-01-01",
            "capabilities": {},
            "clientInfo": {"name": "a", "version": "1"},
        }
        assert peer.request("initialize", hello)["protocolVersion"] == OLD
        assert peer.refusal("initialize", hello).code == -32600
        assert peer.value("add", a=1) == 11
    finally:
        peer.close()


@pytest.mark.parametrize("transport", ['"stdio"', '"http", port=0'])
@pytest.mark.parametrize("error", ["OSError", "SystemExit"])
def test_a_lifespan_that_fails_ends_the_process_with_its_cause(transport, error):
    script = f"""
import contextlib, mcploom

@contextlib.asynccontextmanager
async def lifespan(server):
    raise {error}("no database")
    yield

print("A banner")
mcploom.Server("a", lifespan=lifespan).run({transport})
"""
    done = subprocess.run([sys.executable, "-E", "-c", script], input="", capture_output=True, text=True)
    assert (done.returncode != 0, "no database" in done.stderr) == (True, True)
    assert ("A banner" in done.stdout) == ("http" in transport)


VANDAL = """
import asyncio, sys
from mcploom import Server

server = Server("vandal")

@server.tool
def close(stream: str) -> None:
    print("closing", stream) if stream == "stdout" else None
    getattr(sys, stream).close()
    raise ValueError("closed " + stream)

@server.tool
async def cancel_own_task() -> None:
    asyncio.current_task().cancel()
    await asyncio.sleep(60)

server.run()
"""


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_a_handler_that_cancels_its_task_or_closes_a_stream_is_still_answered_for(revision, log):
    with log.open("w") as stderr:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        process = subprocess.Popen([sys.executable, "-c", VANDAL], **pipes)
    with StdioPeer(process, revision) as peer:
        assert "cancelled on the server" in peer.refusal("tools/call", {"name": "cancel_own_task"}).message
        for stream in ("stdout", "stderr"):
            assert "Internal error" in peer.failure("close", stream=stream)
    assert "closing stdout" in log.read_text() and "ValueError: closed stdout" in log.read_text()
