"""The client with mcploom's own server, and on bindings that were generated under another name."""

import importlib
import subprocess
import sys

import pytest
from pydantic import BaseModel

from mcploom import Client, Context, Server, SyncClient
from mcploom.errors import InvalidParamsError, TaskCancelledError
from mcploom_protocol import REVISIONS
from mcploom_protocol.extensions.tasks import client as tasks
from tests.client.fakes import Fake
from tests.client.test_tasks import DONE, with_task

pytestmark = pytest.mark.anyio


class Name(BaseModel):
    name: str


def add(a: int, b: int) -> int:
    return a + b


async def greet(ctx: Context) -> str:
    return str(await ctx.elicit("Who?", Name))


def ada(_):
    return {"action": "accept", "content": {"name": "Ada"}}


@pytest.fixture
def server():
    server = Server("own", instructions="Add things")
    server.add_tool(add)
    return server


@pytest.mark.parametrize("revision", REVISIONS)
async def test_tool_that_is_added_is_announced_and_works(server, revision):
    async with Client(server, revision=revision, on_elicit=ada) as client:
        assert (client.revision, client.instructions) == (revision, "Add things")
        assert (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text == "3"
        async with client.listen(tools_list_changed=True) as events:
            server.add_tool(greet)
            await anext(events)
        assert len((await client.list_tools()).tools) == 2
        if revision >= "2025-06-18":
            assert "Ada" in (await client.call_tool("greet")).content[0].text


async def test_task_asks_its_question_of_whoever_picks_it_up(server):
    server.add_tool(greet, task=True)
    async with Client(server, on_elicit=ada) as starter, Client(server, on_elicit=ada) as collector:
        assert "Ada" in (await starter.call_tool("greet")).content[0].text
        kept, dropped = await starter.start_task("greet"), await starter.start_task("greet")
        assert "Ada" in (await collector.task(kept.id).result()).content[0].text
        await dropped.cancel()
        with pytest.raises(TaskCancelledError):
            await collector.task(dropped.id).result()


def test_stubs_of_an_extension():
    with SyncClient(with_task(Fake(), DONE)) as client:
        assert client.using(tasks.SyncClientStubs).get_task("t1").status == "completed"


def test_another_package_gives_the_results_and_errors(server, tmp_path, monkeypatch):
    generate = ["generate", "--out", tmp_path, "--package", "client_test_bindings"]
    subprocess.run([sys.executable, "-m", "mcploom_codegen", *generate], check=True, capture_output=True)
    monkeypatch.syspath_prepend(tmp_path)
    package = importlib.import_module("client_test_bindings")
    with SyncClient(server, protocol=package) as client:
        assert isinstance(client.call_tool("add", {"a": 1, "b": 2}), package.types.CallToolResult)
        with pytest.raises(InvalidParamsError) as caught:
            client.call_tool("missing")
    assert isinstance(caught.value, package.errors.InvalidParamsError)
