"""Three server processes on one Redis, behind nginx in strict rotation."""

import itertools
import os
import signal
import subprocess
import sys

import anyio
import psutil
import pytest

from mcploom import Client, MCPError
from mcploom.errors import InternalError, InvalidParamsError
from tests.support.conformance import REQUIREMENT_SETS, assert_conforms
from tests.support.needs import ROOT
from tests.workers.fleet import JOBS, Fleet, eventually, free_port, wait_until

pytestmark = pytest.mark.anyio

ERAS = ["2025-11-25", "2026-07-28"]


def repeat_question(params):
    return {"action": "accept", "content": {"value": params.message}}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_redis()
        fleet.servers = fleet.start_servers(3)
        fleet.url = fleet.start_proxy(fleet.servers)
        yield fleet


async def pids(client, calls):
    return {(await client.call_tool("pid")).structured_content["result"] for _ in range(calls)}


@pytest.mark.parametrize("revision", REQUIREMENT_SETS)
def test_the_official_suite_passes_behind_the_proxy(fleet, revision):
    fleet.start_redis()
    servers = fleet.start_servers(3, ROOT / "examples" / "everything.py")
    assert_conforms(fleet.start_proxy(servers), revision)


async def test_plain_calls_reach_every_worker_and_never_redis(shared):
    async with Client(shared.url) as client:
        await pids(client, 3)
        shared.redis.config_resetstat()
        assert await pids(client, 30) == {each.pid for each in shared.servers}
    used = {name.removeprefix("cmdstat_") for name in shared.redis.info("commandstats")}
    # The last two are each worker's sign of life.
    assert used <= {"config|resetstat", "info", "ping", "set"}


@pytest.mark.parametrize("revision", ERAS)
async def test_a_call_that_asks_goes_on_whichever_worker_the_answer_reaches(shared, revision):
    async with Client(shared.url, revision=revision, on_elicit=repeat_question) as client:
        for n in range(3):
            result = await client.call_tool("ask_twice", {"label": f"{revision} {n}"})
            assert result.structured_content == {"result": ["First?", "Second?"]}
            assert shared.runs().count(f"{revision} {n}") == 1


async def test_a_session_stays_with_one_worker_and_carries_large_messages(shared):
    text, progress = "é" * 5_000_000, []
    async with Client(shared.url, revision="2025-11-25") as client:
        assert len(await pids(client, 6)) == 1
        for _ in range(3):
            result = await client.call_tool("echo", {"text": text}, on_progress=progress.append)
            assert result.structured_content == {"result": text}
    assert len(progress) == 3


@pytest.mark.parametrize("revision", ERAS)
async def test_a_cancellation_reaches_the_worker_that_runs_the_call(shared, revision):
    async def has_run(label):
        return label in shared.runs()

    async with Client(shared.url, revision=revision) as client:
        for n in range(3):
            label = f"linger {revision} {n}"
            async with anyio.create_task_group() as group:
                group.start_soon(client.call_tool, "linger", {"label": label})
                await eventually(lambda label=label: has_run(label))
                group.cancel_scope.cancel()
            await eventually(lambda label=label: has_run(f"{label} stopped"), 20)


@pytest.mark.parametrize("revision", ERAS)
async def test_a_change_on_any_worker_reaches_a_listener_once(shared, revision):
    async with (
        Client(shared.url, revision=revision) as listener,
        listener.listen(resource_subscriptions=["board://today"]) as events,
    ):
        for server in shared.servers:
            async with Client(server.url) as client:
                await client.call_tool("touch")
            with anyio.fail_after(20):
                assert (await anext(aiter(events))).params.uri == "board://today"
        with anyio.move_on_after(0.5) as quiet:
            await anext(aiter(events))
        assert quiet.cancelled_caught


async def test_a_message_that_makes_no_sense_does_not_deafen_a_worker(shared):
    assert shared.redis.publish("mcploom:0:jobs:to:all", b"nonsense") == len(shared.servers)
    listener, toucher = (Client(server.url) for server in shared.servers[:2])
    async with listener, toucher, listener.listen(resource_subscriptions=["board://today"]) as events:
        await toucher.call_tool("touch")
        with anyio.fail_after(20):
            assert (await anext(aiter(events))).params.uri == "board://today"


async def test_a_task_is_answered_and_heard_of_through_other_workers(shared):
    first, second, third = (Client(each.url, on_elicit=repeat_question) for each in shared.servers)
    async with first, second, third:
        task = await first.start_task("ask_in_task")
        async with third.listen(task_ids=[task.id]) as events:
            assert (await second.task(task.id).result()).content[0].text == "Hello, Name?"
            with anyio.fail_after(20):
                async for event in events:
                    if event.params.status == "completed":
                        break


async def test_a_parked_call_whose_worker_died_fails_clearly(fleet):
    fleet.start_redis()
    servers = fleet.start_servers(2)

    def kill_then_answer(params):
        servers[0].kill()
        servers[0].wait()
        return repeat_question(params)

    async with Client(servers[1].url) as client:
        await client.list_tools()
    url = fleet.start_proxy(servers)
    async with Client(url, on_elicit=kill_then_answer) as client:
        while await pids(client, 1) != {servers[1].pid}:
            pass
        with pytest.raises(InvalidParamsError, match="is over"):
            await client.call_tool("ask_twice", {"label": "doomed"})


async def test_under_load_a_killed_worker_and_a_redis_restart_lose_no_task(fleet):
    fleet.start_redis()
    servers = fleet.start_servers(3)
    url = fleet.start_proxy(servers)
    acknowledged, failures, served, heard = {}, [], [], []
    labels = itertools.count()

    async def start_tasks(client):
        while True:
            label = f"task {next(labels)}"
            try:
                acknowledged[label] = await client.start_task("work", {"label": label, "seconds": 1})
            except MCPError as error:
                failures.append(error)
            await anyio.sleep(0.05)

    async def call_plainly(client):
        while True:
            served.append(await pids(client, 1))
            await anyio.sleep(0.02)

    async def ask_in_a_session(client):
        while True:
            try:
                await client.call_tool("ask_twice", {"label": "in a session"})
                served.append("session")
            except MCPError as error:
                failures.append(error)
            await anyio.sleep(0.05)

    async def listen(client):
        async with client.listen(resource_subscriptions=["board://today"]) as events:
            async for _ in events:
                heard.append(client.revision)

    async def all_goes_on():
        tasks, served[:], heard[:] = len(acknowledged), [], []

        async def has_recovered():
            await steady.call_tool("touch")
            return len(acknowledged) > tasks + 10 and "session" in served and set(heard) == set(ERAS)

        await eventually(has_recovered)

    async with (
        Client(url, timeout=20) as client,
        Client(url, revision=ERAS[0], timeout=20, on_elicit=repeat_question) as older,
    ):
        doomed_pid = (await pids(older, 1)).pop()
        doomed = next(each for each in servers if each.pid == doomed_pid)
        steady = Client(next(each for each in servers if each is not doomed).url)
        async with steady, anyio.create_task_group() as load:
            load.start_soon(start_tasks, client)
            load.start_soon(start_tasks, client)
            load.start_soon(call_plainly, steady)
            load.start_soon(ask_in_a_session, older)
            load.start_soon(listen, client)
            load.start_soon(listen, older)
            await all_goes_on()
            doomed.kill()
            await all_goes_on()
            fleet.redis_process.kill()
            fleet.redis_process.wait()
            await anyio.sleep(2)
            await anyio.to_thread.run_sync(fleet.start_redis)
            await all_goes_on()
            load.cancel_scope.cancel()
        failed = []
        for label, task in acknowledged.items():
            try:
                assert (await task.result(timeout=60)).content[0].text.startswith(label)
            except InternalError as error:
                assert "ended before it finished" in str(error)
                failed.append(label)
    runs = fleet.runs()
    assert all(runs.count(label) == 1 for label in acknowledged.keys() - failed)
    assert all(runs.count(label) <= 1 for label in failed)
    # Only what the killed worker had in hand: a third of one second's tasks.
    assert 0 < len(failed) <= 20
    assert failures and not any(isinstance(error, TimeoutError) for error in failures)


async def test_forked_workers_are_replaced_and_stop_with_their_supervisor(fleet):
    fleet.start_redis()
    (server,) = fleet.start_servers(1, JOBS, "--workers", "2")
    supervisor = psutil.Process(server.pid)
    async with Client(server.url, revision=ERAS[0], on_elicit=repeat_question) as client:
        (first,) = await pids(client, 1)
        wait_until(lambda: len(fleet.redis.keys("*:alive:*")) == 2)
        os.kill(first, signal.SIGKILL)
        # In a thread, so that the client sees its idle connection to that worker close.
        await anyio.to_thread.run_sync(
            wait_until, lambda: "is replaced" in server.log.read_text() and len(supervisor.children()) == 2
        )
        assert not (await client.call_tool("ask_twice", {"label": "after"})).is_error
    workers = supervisor.children()
    server.terminate()
    assert server.wait(60) == 0
    assert not any(each.is_running() for each in workers)


@pytest.mark.parametrize("has_url", [False, True])
def test_workers_without_a_redis_fail_at_start_and_name_the_setting(has_url):
    env = {"MCPLOOM_REDIS_URL": f"redis://:hunter2@127.0.0.1:{free_port()}"} if has_url else {}
    command = [
        sys.executable,
        "-m",
        "mcploom_codegen",
        "run",
        JOBS,
        "--http",
        "--port",
        "0",
        "--workers",
        "2",
    ]
    ended = subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, timeout=120)
    assert ended.returncode != 0
    assert "MCPLOOM_REDIS_URL" in ended.stderr
    assert "Traceback" not in ended.stderr and "hunter2" not in ended.stderr
