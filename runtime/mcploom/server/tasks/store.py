"""What is stored of a task, and what a store does."""

from dataclasses import dataclass
from typing import Protocol

from pydantic_core import from_json

from mcploom import jsonrpc
from mcploom.errors import InternalError
from mcploom.jsonrpc import Wire

FORMAT = 1


@dataclass
class Record:
    owner: str
    scopes: list[str]
    worker: str
    """The process that runs it."""
    created: float
    expires: float
    state: Wire
    """As `tasks/get` reports it."""

    @property
    def id(self) -> str:
        return str(self.state["taskId"])

    @property
    def is_over(self) -> bool:
        return self.state["status"] not in ("working", "input_required")

    def to_bytes(self) -> bytes:
        return jsonrpc.dump({"format": FORMAT, **vars(self)})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Record":
        fields = from_json(data)
        if (found := fields.pop("format")) != FORMAT:
            raise InternalError(f"The task is stored in format {found}, which needs a newer mcploom")
        return cls(**fields)


class Store(Protocol):
    """Its methods block, and are called from threads."""

    worker: str
    """This process, which `is_alive` vouches for until it ends."""

    def save(self, id: str, data: bytes, expires: float, is_over: bool) -> bool:
        """Durably. A task that is over stays as it is, and then this returns False."""

    def load(self, id: str) -> bytes | None: ...

    def is_alive(self, worker: str) -> bool: ...

    def post(self, worker: str, command: bytes) -> None:
        """Leaves an answer or a cancellation for the process that runs the task."""

    def collect(self) -> list[bytes]:
        """Takes what was left for this process."""

    def close(self) -> None: ...
