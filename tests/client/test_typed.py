"""What generated clients run on."""

import pytest

from mcploom import Client, Server
from mcploom.errors import InvalidResponseError
from mcploom.typed import TypedClient
from mcploom_protocol import REVISIONS
from tests.client.fakes import Fake

pytestmark = pytest.mark.anyio

VALUES = [
    (int, 3),
    (bool, True),
    (str, "3"),
    (str, '"quoted"'),
    (str, '{"result": "x"}'),
    (str, ""),
    (list[int], []),
    (list[str], ["a", "b"]),
    (int | None, None),
]


class Generated(TypedClient):
    async def call(self, name, returns):
        return await self._call_tool(name, {}, returns, wrapped=True)


@pytest.mark.parametrize("revision", REVISIONS)
async def test_typed_result_is_the_same_on_every_revision(revision):
    server = Server("values")

    def add(name, kind, value):
        async def give() -> kind:
            return value

        server.add_tool(give, name=name)

    for index, (kind, value) in enumerate(VALUES):
        add(f"t{index}", kind, value)
    async with Generated(Client(server, revision=revision)) as client:
        for index, (kind, value) in enumerate(VALUES):
            assert repr(await client.call(f"t{index}", kind)) == repr(value)


async def test_text_is_no_typed_result_where_the_revision_has_structured_ones():
    async with Generated(Client(Fake())) as client:
        with pytest.raises(InvalidResponseError, match="no structured result"):
            await client.call("t", str)
