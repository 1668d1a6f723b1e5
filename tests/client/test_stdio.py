import asyncio
import json
import os
import sys

import anyio
import psutil
import pytest

from mcploom.client import Client, Stdio
from mcploom.errors import (
    CallTimeoutError,
    DefinitionError,
    InvalidResponseError,
    LimitError,
    ServerExitedError,
    TransportError,
)
from mcploom.limits import Limits
from tests.client.fakes import NEW, raw, until

pytestmark = pytest.mark.anyio
eras = pytest.mark.parametrize("era", ["new", "old"])


async def said(client, name="pid", arguments=None):
    return (await client.call_tool(name, arguments)).content[0].text


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_exit_at_start_gives_the_code_and_stderr():
    with pytest.raises(ServerExitedError, match=r"(?s)code 3.*no API key") as caught:
        await Client(raw("broken")).connect()
    assert (caught.value.exit_code, caught.value.stderr) == (3, "no API key")


async def test_missing_command_is_named():
    with pytest.raises(TransportError, match="no-such-command"):
        await Client(Stdio("no-such-command")).connect()


def test_mistaken_targets_say_what_to_do():
    with pytest.raises(DefinitionError, match="Stdio"):
        Client("python server.py")
    with pytest.raises(DefinitionError, match="as a list"):
        Stdio("python", "-m server")
    with pytest.raises(DefinitionError, match=NEW):
        Client(raw(), revision="2026")


@eras
async def test_exit_in_mid_call_fails_every_waiting_call_and_the_next_restarts(era):
    async def fails(name):
        with pytest.raises(ServerExitedError, match=r"(?s)code 7.*out of cheese"):
            await client.call_tool(name)

    async with Client(raw(era)) as client:
        first = await said(client)
        async with anyio.create_task_group() as calls:
            calls.start_soon(fails, "hang")
            # It must reach this server: a call that could not be written is rightly sent to the next.
            await anyio.wait_all_tasks_blocked()
            await said(client)
            await anyio.wait_all_tasks_blocked()
            calls.start_soon(fails, "die")
        assert await said(client) != first


async def test_server_that_was_killed_while_idle_is_restarted():
    async with Client(raw()) as client:
        first = await said(client)
        psutil.Process(int(first)).kill()
        await until(lambda: not alive(first))
        assert await said(client) != first


async def test_noise_on_stdout_is_logged_and_skipped(caplog):
    async with Client(raw("noisy")) as client:
        assert client.revision == NEW
    assert "Welcome!" in caplog.text
    assert "caf" in caplog.text


async def test_endless_line_fails_at_the_limit_and_costs_the_process():
    async with Client(raw(), limits=Limits(max_message_size=100_000)) as client:
        first = await said(client)
        with pytest.raises(LimitError, match="max_message_size"):
            await client.call_tool("endless")
        assert await said(client) != first
    assert not alive(first)


async def test_one_oversized_message_costs_one_call_in_either_direction():
    async with Client(raw(), limits=Limits(max_message_size=100_000)) as client:
        first = await said(client)
        for arguments in ({"text": "x", "times": 300_000}, {"text": "x" * 300_000}):
            with pytest.raises(LimitError, match="max_message_size"):
                await client.call_tool("echo", arguments)
        assert await said(client) == first


@pytest.mark.parametrize(
    "line",
    [
        '{"jsonrpc":"2.0","id":ID,"result":{"content":"text"}}',
        '{"jsonrpc":"2.0","id":ID,"result":5}',
        '{"jsonrpc":"2.0","id":ID}',
        '{"jsonrpc":"2.0","id":ID,"error":"no"}',
        '{"jsonrpc":"2.0","id":ID,"result":{"content":[],"structuredContent":NaN}}',
        '{"result":{"content":[{"type":"text","text":"caf\xe9"}]},"jsonrpc":"2.0","id":ID}',
        '{"jsonrpc":"2.0","id":ID,"result":{"resultType":"mystery","content":[]}}',
        '{"jsonrpc":"2.0","id":ID,"result":{"structuredContent":' + "[" * 500 + "]" * 500 + "}}",
    ],
    ids=range(8),
)
async def test_malformed_reply_fails_its_call_at_once(line):
    async with Client(raw()) as client:
        with pytest.raises(InvalidResponseError, match="tools/call"):
            await client.call_tool("verbatim", {"line": line})
        assert await said(client)


@pytest.mark.parametrize("habit", ["refuses-probe", "ignores-probe", "dies-on-probe"])
async def test_older_server_gets_initialize(habit):
    async with Client(raw("old", habit)) as client:
        assert (client.revision, client.server_info.name) == ("2025-06-18", "raw")
        assert await said(client)


@pytest.mark.parametrize("eras", ["new", "both"])
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_slow_start_is_not_taken_for_an_older_server(eras):
    async with Client(raw("slow", eras)) as client:
        assert client.revision == NEW


async def test_server_that_never_answers_times_out():
    with pytest.raises(CallTimeoutError, match="Connecting"):
        await Client(raw("mute"), timeout=0.5).connect()


@pytest.mark.parametrize("habit", ["polite", "stubborn"])
async def test_closing_ends_the_server_and_its_children(habit):
    async with Client(raw(habit)) as client:
        pids = json.loads(await said(client, "spawn"))
        assert all(map(alive, pids))
    assert not any(map(alive, pids))


async def test_clients_close_in_any_order_and_from_any_task():
    first, second = Client(raw()), Client(raw())
    await first.__aenter__()
    await second.__aenter__()
    pids = [await said(first), await said(second)]
    await first.__aexit__(None, None, None)
    async with anyio.create_task_group() as others:
        others.start_soon(second.aclose)
        others.start_soon(second.aclose)
    assert not any(map(alive, pids))
    with pytest.raises(TransportError, match="closed"):
        await first.list_tools()
    async with first:
        assert await said(first) not in pids


async def test_own_exception_and_cancellation_come_out_as_themselves():
    with pytest.raises(KeyError):
        async with Client(raw()) as client:
            raise KeyError(await said(client))
    with anyio.CancelScope() as scope:
        async with Client(raw()) as client:
            pid = await said(client)
            scope.cancel()
            await client.call_tool("hang")
    assert scope.cancelled_caught
    assert not alive(pid)


@pytest.mark.skipif(sys.platform == "win32", reason="counts file descriptors")
async def test_no_descriptor_is_left_open():
    async with Client(raw()):
        pass
    before = psutil.Process().num_fds()
    for target in (raw(), raw("broken"), Stdio("no-such-command")):
        with pytest.raises(TransportError):
            async with Client(target) as client:
                await client.call_tool("die")
    assert psutil.Process().num_fds() <= before


async def test_child_gets_a_small_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("SECRET_OF_THE_HOST", "1")
    async with Client(raw(env={"GIVEN": "yes"}, cwd=tmp_path)) as client:
        seen = json.loads(await said(client, "environment"))
    assert (seen["env"]["GIVEN"], seen["env"]["PATH"]) == ("yes", os.environ["PATH"])
    assert "SECRET_OF_THE_HOST" not in seen["env"]
    assert os.path.samefile(seen["cwd"], tmp_path)


async def test_large_concurrent_calls_arrive_whole():
    async def echo(value):
        assert await said(client, "echo", {"text": value}) == value

    async with Client(raw()) as client, anyio.create_task_group() as calls:
        for number in range(20):
            calls.start_soon(echo, f"{number}\u2028é\n" * 50_000)


@eras
async def test_listening_goes_on_after_a_restart(era):
    async with Client(raw(era)) as client, client.listen(tools_list_changed=True) as events:
        with pytest.raises(ServerExitedError):
            await client.call_tool("die")
        assert (await anext(events)).method == "notifications/tools/list_changed"


def test_progress_arrives_under_plain_asyncio():
    async def main():
        async with Client(raw()) as client:
            await client.call_tool("pid", on_progress=reports.append)

    reports = []
    asyncio.run(main())
    assert [each.progress for each in reports] == [1]


async def test_threads_stand_in_where_pipes_cannot_be_waited_on(monkeypatch):
    monkeypatch.setattr("mcploom.pipes.can_wait_on", lambda fd: False)
    lines = []
    async with Client(raw(on_stderr=lines.append)) as client:
        assert await said(client, "echo", {"text": "é" * 200_000}) == "é" * 200_000
        with pytest.raises(ServerExitedError):
            await client.call_tool("die")
        pid = await said(client)
    assert not alive(pid)
    assert lines == ["out of cheese"]
