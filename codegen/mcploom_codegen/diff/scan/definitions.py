"""The values that a project defines itself: its scopes, classes and functions."""

from __future__ import annotations

from collections import Counter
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


@dataclass(eq=False)
class Facts:
    """What code elsewhere has shown of a name: an attribute, a parameter or a result."""

    progress: Counter[str]
    known: dict[str, Values] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Values:
        return self.known.get(name, ())

    def learn(self, name: str, values: Values) -> None:
        new = [each for each in values if each not in self[name] and not isinstance(each, Text | Keys)]
        if new and len(self[name]) < _MOST_VALUES:
            self.known[name] = (*self[name], *new)
            self.progress["facts"] += 1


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
