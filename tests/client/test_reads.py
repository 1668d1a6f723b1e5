"""Pages and the cache."""

import anyio
import pytest

from mcploom.client import Client
from mcploom.errors import CallTimeoutError, InvalidResponseError, LimitError
from mcploom.limits import Limits
from tests.client.fakes import Fake, Refusal, tool, until

pytestmark = pytest.mark.anyio

KEEP = {"ttlMs": 600_000, "cacheScope": "private"}


def paged(fake, pages):
    """`pages` maps a cursor to the name of its one tool and the rest of its result."""

    def page(params):
        if params.get("cursor") not in pages:
            raise Refusal(-32602, "Bad cursor")
        name, rest = pages[params.get("cursor")]
        return {"tools": [tool(name)], **rest}

    fake.on["tools/list"] = page


async def names(client, **options):
    return [each.name for each in (await client.list_tools(**options)).tools]


def counting(hints=KEEP, gate=None):
    """A server whose resources say how many reads came before."""

    async def read(params):
        number = fake.count("resources/read")
        if gate:
            await gate.wait()
        return {"contents": [{"uri": params["uri"], "text": str(number)}], **hints}

    fake = Fake()
    fake.on["resources/read"] = read
    return fake


async def read(client, uri="a://1", **options):
    return int((await client.read_resource(uri, **options)).contents[0].text)


async def test_every_page_is_followed_even_by_an_empty_cursor(fake):
    paged(fake, {None: ("a", {"nextCursor": ""}), "": ("b", {"nextCursor": "x"}), "x": ("c", {})})
    async with Client(fake) as client:
        assert await names(client) == ["a", "b", "c"]
        assert "nextCursor" not in (await client.list_tools()).to_wire()
        assert await names(client, cursor="") == ["b"]


async def test_list_that_never_ends_is_an_error(fake):
    async with Client(fake, limits=Limits(max_pages=20)) as client:
        paged(fake, {None: ("a", {"nextCursor": "x"}), "x": ("b", {"nextCursor": "x"})})
        with pytest.raises(InvalidResponseError, match="repeats"):
            await client.list_tools()
        fake.on["tools/list"] = lambda params: {"tools": [], "nextCursor": params.get("cursor", "") + "x"}
        with pytest.raises(LimitError, match="max_pages"):
            await client.list_tools()


async def test_malformed_entry_is_left_out_with_a_warning(fake, caplog):
    fake.on["tools/list"] = lambda _: {"tools": [tool("a"), {"name": "broken"}, 7, tool("b")]}
    async with Client(fake) as client:
        assert await names(client) == ["a", "b"]
    assert "broken" in caplog.text


async def test_each_page_has_its_own_life_and_a_dead_cursor_starts_afresh():
    fake, pages = Fake(), {None: ("a", {"nextCursor": "x", **KEEP}), "x": ("b", {})}
    paged(fake, pages)
    async with Client(fake) as client:
        assert await names(client) == await names(client) == ["a", "b"]
        assert [each.get("cursor") for each in fake.params("tools/list")] == [None, "x", "x"]
        pages.clear()
        pages[None] = ("new", {})
        assert await names(client) == ["new"]


async def test_results_are_kept_by_their_parameters():
    async with Client(counting()) as client:
        assert [await read(client), await read(client), await read(client, "a://2")] == [1, 1, 2]
        assert await read(client, meta={"traceparent": "t"}) == 1
        assert await read(client, meta={"com.example/tenant": "t"}) == 3
        assert await read(client, cache=False) == 4
        assert await read(client) > 3


@pytest.mark.parametrize("hints", [{}, {"ttlMs": 0}, {"ttlMs": -5}, {"ttlMs": 10}])
async def test_stale_results_are_read_again(hints):
    async with Client(counting(hints)) as client:
        assert await read(client) == 1
        await anyio.sleep(0.03)
        assert await read(client) == 2


async def test_cache_can_be_turned_off():
    async with Client(counting(), cache=False) as client:
        assert [await read(client), await read(client)] == [1, 2]


async def test_changing_a_result_changes_nothing_else():
    fake = Fake()
    fake.on["tools/list"] = lambda _: {"tools": [tool("a", outputSchema={"required": ["n"]})], **KEEP}
    async with Client(fake) as client:
        for _ in range(3):
            tools = (await client.list_tools()).tools
            assert tools.pop().output_schema["required"].pop() == "n"
    assert fake.count("tools/list") == 1


async def test_notifications_invalidate_what_they_name():
    fake = counting()
    async with Client(fake) as client, client.listen(resource_subscriptions=["a://1"]):
        assert [await read(client), await read(client, "a://2")] == [1, 2]
        await fake.change("resources/updated", uri="a://1")
        await fake.change("tools/list_changed")
        assert [await read(client), await read(client, "a://2")] == [3, 2]


async def test_result_that_a_change_overtook_is_not_kept():
    fake = counting(gate=(gate := anyio.Event()))
    async with Client(fake) as client, client.listen(resource_subscriptions=["a://1"]):
        async with anyio.create_task_group() as reads:
            reads.start_soon(read, client)
            await until(lambda: fake.count("resources/read"))
            await fake.change("resources/updated", uri="a://1")
            gate.set()
        assert await read(client) == 2


async def test_identical_reads_share_a_request_but_not_across_a_write():
    async def note():
        results.append(await read(client))

    fake, results = counting({}, gate := anyio.Event()), []
    async with Client(fake) as client, anyio.create_task_group() as reads:
        for _ in range(10):
            reads.start_soon(note)
        await anyio.wait_all_tasks_blocked()
        await client.call_tool("write")
        reads.start_soon(note)
        await anyio.wait_all_tasks_blocked()
        gate.set()
        await until(lambda: len(results) == 11)
    assert sorted(results) == [1] * 10 + [2]


async def test_reader_that_gives_up_does_not_fail_those_who_share_its_request():
    async def impatient():
        with pytest.raises(CallTimeoutError):
            await read(client, timeout=0.2)
        gate.set()

    fake = counting(gate=(gate := anyio.Event()))
    async with Client(fake) as client, anyio.create_task_group() as reads:
        reads.start_soon(impatient)
        await until(lambda: fake.count("resources/read"))
        assert await read(client) == 2


async def test_result_that_took_input_is_not_kept():
    fake, asks = Fake(), {"resultType": "input_required", "inputRequests": {"q": {"method": "roots/list"}}}
    fake.on["resources/read"] = lambda params: (
        {"contents": [], **KEEP} if "inputResponses" in params else asks
    )
    async with Client(fake, roots=[]) as client:
        await client.read_resource("a://1")
        await client.read_resource("a://1")
    assert fake.count("resources/read") == 4


async def test_least_recently_used_results_make_room():
    async with Client(counting(), limits=Limits(max_cache_size=5000)) as client:
        for number in range(2, 50):
            assert await read(client) == 1
            await read(client, f"a://{number}")
        assert await read(client, "a://2") == 50
