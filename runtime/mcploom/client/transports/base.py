"""What a transport is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

from mcploom.client.call import Pause

if TYPE_CHECKING:
    from mcploom.client.connection import Connection, Exchange


class Transport(ABC):
    """One link to a server. Once it is lost, a new one takes its place."""

    per_request = False
    """Whether each request has headers and a stream of its own, whose closing cancels it."""
    stateful = False
    """Set by the handshake revisions: the server may name a session, and resume its streams."""
    dies_unnoticed = False
    """Whether every answer comes over one network stream, whose loss only a ping would show."""
    network: Mapping[str, str | int] = {"network.transport": "pipe"}
    """The attributes of a span."""
    session_id: str | None = None
    version: str | None = None
    """The revision that a handshake settled on."""

    async def open(self, receiver: "Connection", pause: Pause) -> None:
        self.receiver = receiver

    @abstractmethod
    async def send(self, data: bytes, headers: Mapping[str, str], reply: "Exchange | None") -> None:
        """Sends one message. A transport with a stream per request returns when `reply` is done."""

    async def watch(self, patience: float) -> None:  # noqa: B027
        """Makes sure of a channel for messages that belong to no request, where that takes a step."""

    def last_words(self) -> str:
        """A sentence to add to an error, where the server has said something outside the protocol."""
        return ""

    @abstractmethod
    async def aclose(self) -> None:
        """Ends the link in bounded time."""
