"""What a Python expression may stand for, as far as a scan cares. Anything else is no value at all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mcploom_codegen.diff.report import Change

Values: TypeAlias = "tuple[Value, ...]"
Site: TypeAlias = Callable[[str, Change, str], None]
"""A place in the source. It is told the name that is used there, the change, and what to do."""


@dataclass
class Arguments:
    positional: Sequence[Values] = ()
    keywords: Mapping[str, Values] = field(default_factory=dict)
    sites: Mapping[str, Site] = field(default_factory=dict)
    """Of the keywords."""
    is_open: bool = False
    """Whether it may hold more, as with `**options`."""

    def given(self, position: int, keyword: str) -> Values:
        return (
            self.positional[position] if position < len(self.positional) else self.keywords.get(keyword, ())
        )


class Value:
    def mention(self, at: Site) -> None:
        """The source names it."""

    def attribute(self, name: str, at: Site) -> Values:
        return ()

    def call(self, arguments: Arguments, at: Site) -> Values:
        return ()

    def item(self, key: str | None, at: Site) -> Values:
        """What indexing or iterating gives."""
        return ()

    def instance(self) -> Values:
        """What it describes as an annotation."""
        return ()

    def override(self, at: Site) -> Values:
        """A subclass defines this method again. Gives what the parameter after `self` receives."""
        return ()


@dataclass(frozen=True)
class Text(Value):
    text: str


@dataclass(eq=False)
class Keys(Value):
    """A dict display, which can be the arguments of a call."""

    arguments: Arguments

    def item(self, key: str | None, at: Site) -> Values:
        return self.arguments.keywords.get(key or "", ())


@dataclass(frozen=True)
class Many(Value):
    """A list, a dict or another collection."""

    members: Values

    def item(self, key: str | None, at: Site) -> Values:
        return self.members

    def attribute(self, name: str, at: Site) -> Values:
        gives = {"get": self.members, "pop": self.members, "values": (self,), "copy": (self,)}
        return (Gives(gives[name]),) if name in gives else ()


@dataclass(frozen=True)
class Gives(Value):
    """A function of which only the result matters."""

    result: Values

    def call(self, arguments: Arguments, at: Site) -> Values:
        return self.result


def gather(values: Iterable[Value], step: Callable[[Value], Values]) -> Values:
    return tuple(dict.fromkeys(found for value in values for found in step(value)))


def many(members: Values) -> Values:
    return (Many(members),) if members else ()


def texts(values: Values) -> list[str]:
    return [value.text for value in values if isinstance(value, Text)]


def nowhere(name: str, change: Change, advice: str) -> None:
    """The site of a look-up that is no use in the source."""
