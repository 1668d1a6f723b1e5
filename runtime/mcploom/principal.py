"""Who is calling."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import orjson


@dataclass(frozen=True, kw_only=True)
class Principal:
    """The identity that a verifier found in a request's token."""

    subject: str
    issuer: str | None = None
    client_id: str | None = None
    scopes: frozenset[str] = frozenset()
    claims: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def key(self) -> str:
        """What state belongs to: the same across refreshes, step-ups and new client registrations."""
        return orjson.dumps([self.issuer, self.subject]).decode()
