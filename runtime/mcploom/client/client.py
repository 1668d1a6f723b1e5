"""The async client."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

from mcploom.client.base import BaseClient, Watch
from mcploom.client.listening import Events
from mcploom.client.tasks import Task
from mcploom.jsonrpc import Wire
from mcploom_protocol.client import CallOptions, ClientStubs
from mcploom_protocol.table import Method


class Client(BaseClient, ClientStubs):
    """Talks to one server, in whichever revision it speaks. Any task may use it or close it."""

    _stubs_name = "ClientStubs"

    async def connect(self) -> None:
        await self._caller.connect()

    async def aclose(self) -> None:
        """Fails the open calls and ends the server's process, in bounded time. `connect` opens it again."""
        await self._caller.aclose()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _send(self, method: Method, params: Wire, options: CallOptions) -> Any:
        return await self._caller.call(method, params, options)

    async def request(
        self, method: str, params: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> Wire:
        """Any request, with its parameters and its result as they are on the wire."""
        return await self._request(method, params, options)

    async def notify(self, method: str, params: Mapping[str, Any] | None = None) -> None:
        """Any notification."""
        await self._notify(method, params)

    def listen(self, **watch: Unpack[Watch]) -> Events:
        """Changes, for `async with` and then `async for`. None is missed once the block is entered."""
        return self._events(watch)

    async def start_task(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> Task:
        """Calls a tool, and returns as soon as the server has made a task of it."""
        return await self._start_task(name, arguments, options)

    def task(self, id: str) -> Task:
        """A task that was started earlier, by any client of the same user."""
        return self._task(id)
