import anyio
import pytest

from mcploom.client import Client, SyncClient
from mcploom.errors import CallTimeoutError, InternalError, InvalidResponseError, TaskCancelledError
from tests.client.fakes import CAPABILITIES, SUBSCRIPTION, Fake, Site, serving, text, tool

pytestmark = pytest.mark.anyio

MOMENT = "2026-01-01T00:00:00Z"
TASK = {"taskId": "t1", "createdAt": MOMENT, "lastUpdatedAt": MOMENT, "ttlMs": None, "pollIntervalMs": 10}
WORKING = {"status": "working"}
DONE = {"status": "completed", "result": text("done")}


def with_task(script, *states):
    """Each poll gets the next state, and then the last one for ever."""
    left = list(states)
    script.on["tools/call"] = lambda _: {"resultType": "task", **TASK, **WORKING}
    script.on["tasks/get"] = lambda _: (
        {"resultType": "complete"} | TASK | (left.pop(0) if left[1:] else left[0])
    )
    script.on["tasks/update"] = script.on["tasks/cancel"] = lambda _: {"resultType": "complete"}
    return script


async def test_call_waits_for_the_task_and_reports_its_messages():
    half = WORKING | {"statusMessage": "half"}
    fake, reports = with_task(Fake(), WORKING, half, half, DONE), []
    async with Client(fake) as client:
        assert (await client.call_tool("t", on_progress=reports.append)).content[0].text == "done"
    assert [each.message for each in reports] == ["half"]
    assert (
        "io.modelcontextprotocol/tasks" in fake.params("tools/call")[0]["_meta"][CAPABILITIES]["extensions"]
    )
    assert not fake.count("tasks/cancel")


async def test_polling_keeps_the_servers_interval():
    fake = with_task(Fake(), WORKING | {"pollIntervalMs": 300}, DONE)
    async with Client(fake) as client:
        start = anyio.current_time()
        await client.call_tool("t")
        assert anyio.current_time() - start >= 0.3


async def test_each_question_is_asked_once():
    def asking(*keys):
        return {"status": "input_required", "inputRequests": {key: {"method": "roots/list"} for key in keys}}

    fake = with_task(Fake(), asking("a"), asking("a"), asking("a", "b"), DONE)
    async with Client(fake, roots=[]) as client:
        await client.call_tool("t")
    assert [list(each["inputResponses"]) for each in fake.params("tasks/update")] == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("end", "error", "says"),
    [
        ({"status": "failed", "error": {"code": -32603, "message": "Disk full"}}, InternalError, "Disk full"),
        ({"status": "cancelled", "statusMessage": "By an operator"}, TaskCancelledError, "operator"),
        ({"status": "completed"}, InvalidResponseError, "result"),
        (
            {"status": "completed", "result": {"content": [], "structuredContent": 1}},
            InvalidResponseError,
            "schema",
        ),
    ],
)
async def test_bad_ends_are_typed_errors(end, error, says):
    fake = with_task(Fake(), end)
    fake.on["tools/list"] = lambda _: {"tools": [tool("t", outputSchema={"type": "string"})]}
    async with Client(fake) as client:
        with pytest.raises(error, match=says):
            await client.call_tool("t")


async def test_giving_up_cancels_an_unnoticed_task_but_not_a_handle():
    fake = with_task(Fake(), WORKING)
    async with Client(fake) as client:
        task = await client.start_task("t")
        with pytest.raises(CallTimeoutError):
            await task.result(timeout=0.1)
        assert (await task.status()).status == "working"
        assert not fake.count("tasks/cancel")
        with pytest.raises(CallTimeoutError):
            await client.call_tool("t", timeout=0.3)
    assert [each["taskId"] for each in fake.params("tasks/cancel")] == ["t1"]


async def test_handle_works_when_the_server_answers_at_once(fake):
    async with Client(fake) as client:
        task = await client.start_task("quick")
        await task.cancel()
        assert (task.id, (await task.result()).content[0].text) == (None, "quick")


async def test_task_is_no_answer_to_another_method():
    fake = Fake()
    fake.on["prompts/get"] = lambda _: {"resultType": "task", **TASK, **WORKING}
    async with Client(fake) as client:
        with pytest.raises(InvalidResponseError, match="task"):
            await client.get_prompt("p")


async def test_status_notifications_can_be_listened_to():
    fake = Fake()
    async with Client(fake) as client, client.listen(task_ids=["t1"]) as events:
        [(id, wanted)] = fake.subscriptions.items()
        assert wanted == {"taskIds": ["t1"]}
        await fake.send(method="notifications/tasks", params=TASK | DONE | {"_meta": {SUBSCRIPTION: id}})
        assert (await anext(events)).params.status == "completed"


def test_another_client_picks_a_task_up_by_id_and_outlasts_an_outage():
    def flaky(request):
        return request.reply(502) if site.count("tasks/get") < 3 else site.answer(request)

    with serving(with_task(Site(), DONE)) as site:
        site.raw["tasks/get"] = flaky
        with SyncClient(site.url) as client:
            id = client.start_task("t").id
        with SyncClient(site.url) as client:
            assert client.task(id).result().content[0].text == "done"
            client.task(id).cancel()
    assert {each["mcp-name"] for each in site.headers("tasks/get") + site.headers("tasks/cancel")} == {"t1"}


async def test_task_that_shows_no_change_outlasts_the_default_deadline():
    fake = with_task(Fake(), *[WORKING | {"pollIntervalMs": 100}] * 15, DONE)
    async with Client(fake, timeout=1) as client:
        assert (await client.call_tool("t")).content[0].text == "done"


@pytest.mark.parametrize("bound", ["timeout", "max_duration"])
async def test_deadline_of_the_call_bounds_a_task_whose_clock_ticks(bound):
    fake = with_task(Fake(), WORKING)
    fake.on["tasks/get"] = lambda _: (
        TASK | WORKING | {"lastUpdatedAt": f"2026-01-01T00:00:00.{len(fake.seen)}Z"}
    )
    async with Client(fake) as client:
        with anyio.fail_after(10), pytest.raises(CallTimeoutError, match=bound):
            await client.call_tool("t", **{bound: 0.3})
