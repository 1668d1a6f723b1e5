"""The bounds on every buffer, table and wait."""

from dataclasses import dataclass, fields

from mcploom.errors import DefinitionError

_NEVER_ZERO = ("max_message_size", "max_depth", "max_threads", "session_timeout", "keep_alive")


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Give one to `Server(limits=)` or `Client(limits=)`. Sizes are bytes, and times are seconds."""

    max_message_size: int = 32 * 1024 * 1024
    """The largest message, on every transport and in both directions."""
    max_depth: int = 200
    """The deepest nesting in a message. The JSON parser itself stops at about 200."""
    max_input_rounds: int = 32
    """How often one call may come back for the user's input."""
    max_pages: int = 10_000
    """The pages of one list that a client follows."""
    max_cache_size: int = 64 * 1024 * 1024
    """The results that a client keeps."""
    max_in_flight: int = 10_000
    """Calls that a server runs at once."""
    max_threads: int = 64
    """Plain functions that a server runs at once. More wait their turn."""
    max_parked: int = 1_000
    """Calls that wait in mid-body for the user's input."""
    input_timeout: float = 600
    """How long the user has to answer: the life of a parked call and of a `requestState`."""
    max_tasks: int = 10_000
    """Durable tasks that one process runs at once."""
    task_ttl: float = 24 * 3600
    """How long a task is kept after it was made, and so how long it may run."""
    max_listeners: int = 10_000
    """Open subscriptions to changes."""
    max_subscriptions: int = 10_000
    """Resources that one listener may watch."""
    max_backlog: int = 10_000
    """Messages that wait for one listener. A listener that falls further behind is dropped."""
    max_sessions: int = 10_000
    """HTTP connections of the handshake revisions. At the bound, the longest idle one makes room."""
    session_timeout: float = 1800
    """How long such a connection may stay idle."""
    max_replay_size: int = 1024 * 1024
    """Events that such a connection keeps for `Last-Event-ID` after they were sent."""
    keep_alive: float = 15
    """The pause after which a quiet event stream carries a comment."""
    shutdown_grace: float = 3
    """How long calls in flight have to finish once the server is closing."""

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            value, is_never_zero = getattr(self, name), name in _NEVER_ZERO
            if not (isinstance(value, int | float) and (value > 0 if is_never_zero else value >= 0)):
                wanted = "above 0" if is_never_zero else "of at least 0"
                raise DefinitionError(f"Limits.{name} takes a number {wanted}, not {value!r}")
