"""Transports move bytes and know no methods. The HTTP ones are imported only when a URL is used."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcploom.client.call import Pause
from mcploom.client.transports.base import Transport

if TYPE_CHECKING:
    from mcploom.client.transports.endpoint import Endpoint


@dataclass(frozen=True, slots=True)
class Route:
    """The ways to one server."""

    transport: Callable[[], Transport]
    fallback: Callable[[], Transport] | None = None
    endpoint: "Endpoint | None" = None

    async def identity(self, pause: Pause) -> Hashable:
        return await self.endpoint.identity(pause) if self.endpoint else None

    async def aclose(self) -> None:
        if self.endpoint:
            await self.endpoint.aclose()
