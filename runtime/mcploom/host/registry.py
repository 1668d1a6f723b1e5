"""The tools, prompts or resources of many servers, under names that model APIs accept."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Generic, NamedTuple, TypeVar

from mcploom.types import Prompt, Resource, ResourceTemplate, Tool

Item = TypeVar("Item", Tool, Prompt, Resource, ResourceTemplate)

# What both the Anthropic and the OpenAI API take as a name.
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST = 64
_MOST_RETIRED = 10_000


class Origin(NamedTuple):
    server: str
    key: str
    """What the server calls the item: a name or, for a resource, its URI or URI template."""


class Registry(Generic[Item]):
    """A name stays with its item, even after that is gone, so that a model's call reaches no other."""

    def __init__(self, servers: Iterable[str]) -> None:
        self.listings: dict[str, dict[str, Item]] = {server: {} for server in servers}
        """Each server's items by key, as it lists them."""
        self.shows: Callable[[str, str], bool] = lambda server, name: True
        self.origins: dict[str, Origin] = {}
        self._names: dict[Origin, str] = {}
        self._items: Mapping[str, Item] | None = None

    def update(self, server: str, items: Sequence[Item]) -> None:
        shown = (item for item in items if self.shows(server, item.name))
        listing = {_key(item): item for item in shown}
        if listing != self.listings[server]:
            self.listings[server] = listing
            self._items = None

    @property
    def items(self) -> Mapping[str, Item]:
        """A snapshot. Names are given on first sight, so that they do not depend on who connected first."""
        if self._items is None:
            live = {
                Origin(server, key): item
                for server, listing in self.listings.items()
                for key, item in listing.items()
            }
            self._name_all(live)
            names = self._names
            self._items = MappingProxyType(
                {
                    names[origin]: item.model_copy(update={"name": names[origin]})
                    for origin, item in live.items()
                }
            )
        return self._items

    def _name_all(self, live: Mapping[Origin, Item]) -> None:
        if len(self._names) > len(live) + _MOST_RETIRED:
            self._names = {origin: name for origin, name in self._names.items() if origin in live}
            self.origins = {name: origin for origin, name in self._names.items()}
        wanted = {origin: f"{origin.server}_{item.name}" for origin, item in live.items()}
        # Names that need no change have the first claim.
        for origin in sorted(wanted, key=lambda each: bool(_ILLEGAL.search(wanted[each]))):
            if origin not in self._names:
                name = self._names[origin] = self._free_name(legal(wanted[origin]), origin)
                self.origins[name] = origin

    def _free_name(self, wanted: str, origin: Origin) -> str:
        name, attempts = wanted, itertools.count()
        while len(name) > _LONGEST or name in self.origins:
            digest = hashlib.sha256(ascii((*origin, next(attempts))).encode()).hexdigest()[:6]
            # The end of a long name tells tools apart; its start, servers.
            room = _LONGEST - len(digest) - 1
            stem = wanted if len(wanted) <= room else f"{wanted[:16]}_{wanted[17 - room :]}"
            name = f"{stem}_{digest}"
        return name


def _key(item: Tool | Prompt | Resource | ResourceTemplate) -> str:
    if isinstance(item, ResourceTemplate):
        return item.uri_template
    return item.uri if isinstance(item, Resource) else item.name


def legal(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name)
    return _ILLEGAL.sub("_", "".join(each for each in letters if not unicodedata.combining(each)))
