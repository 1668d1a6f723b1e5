"""The values that a project defines itself: its scopes, classes and functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from mcploom_codegen.diff.scan.values import (
    Arguments,
    Gives,
    Keys,
    Site,
    Text,
    Value,
    Values,
    gather,
    nowhere,
)

Task = Callable[[], None]
_MOST_VALUES = 16  # for one name, so that recursion which builds ever new values ends


@dataclass(eq=False)
class Scope:
    parent: Scope | None = None
    names: dict[str, Values] = field(default_factory=dict)
    stars: list[Value] = field(default_factory=list)
    """The modules that it imports `*` from."""

    def find(self, name: str) -> Values:
        if name in self.names:
            return self.names[name]
        if self.parent:
            return self.parent.find(name)
        return gather(self.stars, lambda module: module.attribute(name, nowhere))


class Agenda:
    """The function bodies to read. One comes back when something that it asked about has become known."""

    def __init__(self) -> None:
        self.pending: dict[Task, None] = {}
        self.current: Task | None = None

    def run(self) -> None:
        while self.pending:
            self.current = next(iter(self.pending))
            del self.pending[self.current]
            self.current()


class Facts:
    """What code elsewhere has shown of a name: an attribute, a parameter or a result."""

    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self._known: dict[str, Values] = {}
        self._askers: dict[str, dict[Task, None]] = {}

    def __getitem__(self, name: str) -> Values:
        if self._agenda.current:
            self._askers.setdefault(name, {})[self._agenda.current] = None
        return self._known.get(name, ())

    def learn(self, name: str, values: Values) -> None:
        known = self._known.get(name, ())
        new = [each for each in values if each not in known and not isinstance(each, Text | Keys)]
        if new and len(known) < _MOST_VALUES:
            self._known[name] = (*known, *new)
            self._agenda.pending |= self._askers.get(name, {})


@dataclass(eq=False)
class Function(Value):
    parameters: list[str]
    """Those that a call fills by position, so without `self`."""
    facts: Facts
    """By parameter, and under "return"."""

    def call(self, arguments: Arguments, at: Site) -> Values:
        for name, values in (
            *zip(self.parameters, arguments.positional, strict=False),
            *arguments.keywords.items(),
        ):
            self.facts.learn(name, values)
        return self.facts["return"]


@dataclass(eq=False)
class Property(Value):
    getter: Function


@dataclass(eq=False)
class Class(Value):
    bases: Values
    members: dict[str, Values]
    facts: Facts
    """The attributes of its instances."""

    def attribute(self, name: str, at: Site) -> Values:
        return Instance(self).attribute(name, at)

    def call(self, arguments: Arguments, at: Site) -> Values:
        if own := self.members.get("__init__"):
            gather(own, lambda function: function.call(arguments, at))
        else:
            gather(self.bases, lambda base: base.call(arguments, at))
        return self.instance()

    def instance(self) -> Values:
        return (Instance(self),)

    def inherited(self, name: str, at: Site) -> Values:
        return gather(gather(self.bases, lambda base: base.instance()), lambda base: base.attribute(name, at))


@dataclass(frozen=True)
class Instance(Value):
    of: Class

    def attribute(self, name: str, at: Site) -> Values:
        if name not in self.of.members and not self.of.facts[name]:
            return (Gives((self,)),) if name == "with_options" else self.of.inherited(name, at)
        found = (*self.of.members.get(name, ()), *self.of.facts[name])
        return gather(
            found, lambda each: each.getter.facts["return"] if isinstance(each, Property) else (each,)
        )
