"""A server in this process. Messages still travel as bytes, so it behaves as it would on a wire."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from mcploom.client.call import Pause
from mcploom.client.connection import Connection, Exchange
from mcploom.client.transports.base import Transport

if TYPE_CHECKING:
    from mcploom.server import Server


class MemoryTransport(Transport):
    def __init__(self, server: "Server[Any]") -> None:
        self._server = server
        self._stack = AsyncExitStack()

    async def open(self, receiver: Connection, pause: Pause) -> None:
        async def deliver(data: bytes) -> None:
            receiver.receive(data)

        self._connection = await self._stack.enter_async_context(self._server.connect(deliver))

    async def send(self, data: bytes, headers: Mapping[str, str], reply: Exchange | None) -> None:
        self._connection.receive(data)

    async def aclose(self) -> None:
        await self._stack.aclose()
