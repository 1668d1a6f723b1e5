"""Tasks in one process, and on the default store across processes."""

import json
import os
import signal
import sqlite3
import stat
import sys
from pathlib import Path
from typing import Annotated

import anyio
import pytest

from mcploom import Ask, Client, Context, Limits, Server, Stdio, ToolError, types
from mcploom.errors import (
    DefinitionError,
    InternalError,
    InvalidParamsError,
    MissingRequiredClientCapabilityError,
    ProtocolError,
    TaskCancelledError,
)
from tests.support import needs
from tests.support.official import OfficialSchema
from tests.workers.fleet import JOBS, eventually

pytestmark = pytest.mark.anyio

NO_EXTENSION = {"io.modelcontextprotocol/clientCapabilities": {}}


def say(value):
    return lambda params: {"action": "accept", "content": {"value": value}}


async def reaches(task, status):
    async def look():
        state = await task.status()
        return state if state.status == status else None

    return await eventually(look)


def serving(function, **options):
    server = Server("tasks", limits=options.pop("limits", None))
    server.add_tool(function, "job", **{"task": True, **options})
    return server


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_task_reports_progress_asks_and_completes(anyio_backend):
    go_on, runs = anyio.Event(), []

    async def job(greeting: Annotated[str, Ask("Greeting?")], ctx: Context) -> str:
        runs.append(1)
        await ctx.report_progress(1, 3, "Reading")
        await go_on.wait()
        return f"{greeting} {(await ctx.elicit('Name?', str)).data}"

    async with Client(serving(job), on_elicit=say("Ada")) as client:
        task = await client.start_task("job")

        async def message():
            return (await task.status()).status_message

        assert await eventually(message) == "Reading"
        go_on.set()
        (question,) = (await reaches(task, "input_required")).input_requests.values()
        assert question.params.message == "Name?"
        assert (await task.result()).structured_content == {"result": "Ada Ada"}
    assert runs == [1]


async def test_every_state_fits_the_extensions_official_schema():
    official = OfficialSchema(json.loads(needs.shared("spec", "extensions", "tasks.json").read_bytes()))

    async def job(ctx: Context, outcome: str) -> str:
        if outcome == "failed":
            raise InternalError("Broken")
        if outcome in ("input_required", "cancelled"):
            await ctx.elicit("Name?", str)
        await anyio.sleep(60 if outcome == "working" else 0)
        return "Done"

    async with Client(serving(job, limits=Limits(shutdown_grace=0.1)), on_elicit=say("x")) as client:
        for outcome in ("working", "input_required", "completed", "failed", "cancelled"):
            task = await client.start_task("job", {"outcome": outcome})
            if outcome == "cancelled":
                await task.cancel()
            official.check("GetTaskResult", (await reaches(task, outcome)).to_wire())


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-11-25", "2026-07-28"])
async def test_a_client_without_the_extension_gets_the_result_and_nothing_is_stored(revision):
    async with Client(serving(lambda: "Done"), revision=revision) as client:
        task = await client.start_task("job", meta=NO_EXTENSION)
        assert task.id is None
        assert (await task.result()).content[0].text == "Done"
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
async def test_a_required_task_refuses_a_client_without_the_extension(revision):
    async with Client(serving(lambda: "Done", task="required"), revision=revision) as client:
        with pytest.raises(MissingRequiredClientCapabilityError) as caught:
            await client.call_tool("job", meta=NO_EXTENSION)
    assert caught.value.data == {
        "requiredCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    }


def test_a_misspelt_task_option_fails_at_registration():
    with pytest.raises(DefinitionError, match="task="):
        serving(lambda: None, task="always")


@pytest.mark.parametrize(
    ("fault", "text"),
    [(ToolError("No disk"), "No disk"), (RuntimeError("hunter2"), "reference"), (SystemExit(3), "reference")],
)
async def test_a_tools_failure_completes_the_task_with_an_error_result(fault, text):
    def job():
        raise fault

    async with Client(serving(job)) as client:
        result = (await reaches(await client.start_task("job"), "completed")).result
    assert result["isError"] and text in result["content"][0]["text"] and "hunter2" not in str(result)


async def test_a_result_that_json_cannot_carry_is_a_tool_error():
    async with Client(serving(lambda: {"mean": float("nan")})) as client:
        result = await client.call_tool("job")
    assert result.is_error and "mean" in result.content[0].text


@pytest.mark.parametrize("depth", [180, 197, 220])
async def test_a_deep_result_is_stored_or_fails_the_task(depth):
    value = json.loads("[" * depth + "]" * depth)
    async with Client(serving(lambda: {"deep": value})) as client:
        task = await client.start_task("job")
        state = await reaches(task, "completed" if depth < 190 else "failed")
    assert depth < 190 or "cannot be stored" in state.status_message


async def test_a_tool_may_return_its_questions_in_a_task():
    def job(ctx: Context):
        if "roots" in ctx.input_responses:
            return ctx.input_responses["roots"].roots[0].uri
        return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})

    async with Client(serving(job), roots=["file:///work"]) as client:
        assert (await client.call_tool("job")).content[0].text == "file:///work"


async def test_cancelling_stops_the_handler():
    started, stopped = anyio.Event(), anyio.Event()

    async def job():
        started.set()
        try:
            await anyio.sleep_forever()
        finally:
            stopped.set()

    async with Client(serving(job)) as client:
        task = await client.start_task("job")
        await started.wait()
        await task.cancel()
        assert (await task.status()).status == "cancelled"
        await stopped.wait()
        with pytest.raises(TaskCancelledError):
            await task.result()


async def test_an_expired_task_is_stopped_and_forgotten():
    stopped = anyio.Event()

    async def job():
        try:
            await anyio.sleep_forever()
        finally:
            stopped.set()

    async with Client(serving(job, limits=Limits(task_ttl=2))) as client:
        task = await client.start_task("job")
        await stopped.wait()
        await anyio.sleep(0.05)
        with pytest.raises(InvalidParamsError, match="expired"):
            await task.status()


async def test_running_tasks_are_bounded():
    limits = Limits(max_tasks=2, shutdown_grace=0.1)
    async with Client(serving(anyio.sleep_forever, limits=limits, structured_output=False)) as client:
        ids = {(await client.start_task("job")).id for _ in range(2)}
        with pytest.raises(ProtocolError, match="max_tasks"):
            await client.start_task("job")
    assert len(ids) == 2 and all(len(id) >= 32 for id in ids)


async def test_a_listener_hears_of_each_status():
    go_on = anyio.Event()

    async def job() -> int:
        await go_on.wait()
        return 7

    async with Client(serving(job)) as client:
        task = await client.start_task("job")
        async with client.listen(task_ids=[task.id, "unknown"]) as events:
            go_on.set()
            heard = await anext(aiter(events))
    assert (heard.params.status, heard.params.result["structuredContent"]) == ("completed", {"result": 7})


async def test_a_mounted_servers_task_is_served():
    outer = Server("outer")
    outer.mount(serving(lambda: "Done"), prefix="inner")
    async with Client(outer) as client:
        task = await client.start_task("inner_job")
        assert task.id and (await task.result()).content[0].text == "Done"


async def test_a_store_that_cannot_be_written_fails_the_call_before_the_tool_runs(tmp_path, caplog):
    runs = []
    (tmp_path / "tasks").write_text("not a database, but somebody's file")
    server = Server("tasks", task_file=tmp_path / "tasks")
    server.add_tool(lambda: runs.append(1), "job", task=True)
    async with Client(server) as client:
        with pytest.raises(ProtocolError, match="task store is unavailable"):
            await client.call_tool("job")
    assert not runs and "not a database" in caplog.text
    assert (tmp_path / "tasks").read_text() == "not a database, but somebody's file"


async def test_a_file_of_format_1_opens(tmp_path):
    record = (
        b'{"format":1,"owner":"","scopes":[],"worker":"0123456789abcdef","created":1.0,"expires":1e11,'
        b'"state":{"taskId":"a","createdAt":"2027-01-04T12:00:00.000Z","ttlMs":86400000,'
        b'"lastUpdatedAt":"2027-01-04T12:00:01.000Z","status":"completed",'
        b'"result":{"resultType":"complete","content":[{"type":"text","text":"Kept"}]}}}'
    )
    with sqlite3.connect(tmp_path / "tasks") as db:
        db.execute("CREATE TABLE tasks (server, id, record, expires, is_over, PRIMARY KEY (server, id))")
        db.execute("INSERT INTO tasks VALUES ('tasks', 'a', ?, 1e11, 1)", [record])
        db.execute("INSERT INTO tasks VALUES ('tasks', 'b', ?, 1e11, 1)", [record.replace(b":1,", b":2,", 1)])
    server = Server("tasks", task_file=tmp_path / "tasks")
    server.add_tool(lambda: None, "job", task=True)
    async with Client(server) as client:
        assert (await client.task("a").result()).content[0].text == "Kept"
        with pytest.raises(ProtocolError, match="format 2"):
            await client.task("b").status()


def process(fleet, **options):
    return Client(Stdio(sys.executable, [str(JOBS)], env=fleet.env), **options)


async def test_after_a_kill_results_are_there_and_the_running_task_has_failed(fleet):
    async with process(fleet) as client:
        finished = [await client.start_task("work", {"label": f"quick {n}"}) for n in range(5)]
        texts = [(await task.result()).content[0].text for task in finished]
        running = await client.start_task("work", {"label": "slow", "seconds": 60})
        os.kill((await client.call_tool("pid")).structured_content["result"], signal.SIGKILL)
    async with process(fleet) as client:
        assert [(await client.task(task.id).result()).content[0].text for task in finished] == texts
        state = await client.task(running.id).status()
    assert (state.status, state.error.code) == ("failed", -32603)
    assert "ended before it finished" in state.status_message
    assert fleet.runs().count("slow") == 1
    assert stat.S_IMODE(os.stat(fleet.env["MCPLOOM_TASK_FILE"]).st_mode) == 0o600


async def test_a_server_that_stops_says_so_in_its_running_tasks(fleet):
    async with process(fleet) as client:
        running = await client.start_task("work", {"label": "slow", "seconds": 60})
    async with process(fleet) as client:
        with pytest.raises(InternalError, match="stopped before"):
            await client.task(running.id).result()


async def test_another_process_answers_and_cancels_tasks_that_are_still_running(fleet):
    async with (
        process(fleet, on_elicit=say("first")) as first,
        process(fleet, on_elicit=say("Ada")) as second,
    ):
        asking = await first.start_task("ask_in_task")
        slow = await first.start_task("work", {"label": "slow", "seconds": 60})
        assert (await second.task(slow.id).status()).status == "working"
        assert (await second.task(asking.id).result()).content[0].text == "Hello, Ada"
        await second.task(slow.id).cancel()
        await reaches(slow, "cancelled")
