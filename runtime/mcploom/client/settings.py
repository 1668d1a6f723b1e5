"""What a client tells every server about itself, across reconnections."""

from dataclasses import dataclass

from mcploom.client.callbacks import Callbacks
from mcploom.jsonrpc import Wire
from mcploom.limits import Limits
from mcploom.protocol import Protocol


@dataclass(slots=True, kw_only=True)
class Settings:
    protocol: Protocol
    limits: Limits
    timeout: float | None
    max_duration: float | None
    cache: bool
    info: Wire
    capabilities: Wire
    log_level: str | None
    callbacks: Callbacks
