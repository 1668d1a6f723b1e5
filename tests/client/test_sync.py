import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import psutil
import pytest

from mcploom.client import SyncClient
from mcploom.errors import DefinitionError, ServerExitedError, TransportError
from tests.client.fakes import NEW, SERVERS, Fake, raw, text


def loop_threads():
    return [each for each in threading.enumerate() if each.name == "mcploom-client"]


def test_calls_work_from_many_threads_and_closing_leaves_nothing():
    before = loop_threads()
    with SyncClient(raw()) as client, ThreadPoolExecutor(8) as pool:
        assert client.revision == NEW
        results = pool.map(lambda number: client.call_tool("echo", {"text": str(number)}), range(100))
        assert [int(each.content[0].text) for each in results] == list(range(100))
        assert client.request("tools/list") == {"tools": []}
        pid = int(client.call_tool("pid").content[0].text)
    with pytest.raises(TransportError, match="closed"):
        client.list_tools()
    with pytest.raises(ServerExitedError):
        SyncClient(raw("broken")).connect()
    assert not psutil.pid_exists(pid)
    assert loop_threads() == before
    with client:
        assert client.list_tools().tools == []


@pytest.mark.anyio
async def test_works_inside_a_running_event_loop():
    with SyncClient(raw()) as client:
        assert client.call_tool("echo", {"text": "hi"}).content[0].text == "hi"


def test_events_are_an_iterator_that_closing_ends(fake):
    async def change(_):
        await fake.change("tools/list_changed")
        return text("changed")

    fake.on["tools/call"] = change
    with SyncClient(fake) as client, client.listen(tools_list_changed=True) as events:
        assert events.accepted.tools_list_changed
        client.call_tool("change")
        threading.Timer(0.1, client.close).start()
        assert [each.method for each in events] == ["notifications/tools/list_changed"]


def test_question_may_use_the_client_and_progress_is_told_that_it_may_not(fake):
    async def work(params):
        await fake.progress(params, 1)
        return text("done")

    fake.asks("roots/list", {})
    with SyncClient(fake, roots=lambda: client.list_tools().tools) as client:
        assert "roots" in client.call_tool("ask").content[0].text
        fake.on["tools/call"] = work
        with pytest.raises(DefinitionError, match="on_progress"):
            client.call_tool("work", on_progress=lambda _: client.ping())


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself a signal")
def test_ctrl_c_cancels_the_call():
    def interrupt(_):
        os.kill(os.getpid(), signal.SIGINT)
        return anyio.sleep_forever()

    fake = Fake()
    fake.on["tools/call"] = interrupt
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with SyncClient(fake) as client:
            with pytest.raises(KeyboardInterrupt):
                client.call_tool("slow")
            assert client.list_tools().tools == []
    finally:
        signal.signal(signal.SIGINT, handler)
    assert fake.count("notifications/cancelled") == 1


def test_program_that_never_closes_still_ends_its_server():
    program = (
        "import sys; from mcploom.client import Stdio, SyncClient;"
        "print(SyncClient(Stdio(sys.executable, [sys.argv[1], 'stubborn'])).call_tool('pid').content[0].text)"
    )
    done = subprocess.run([sys.executable, "-c", program, SERVERS / "raw.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert not psutil.pid_exists(int(done.stdout))
