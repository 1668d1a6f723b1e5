"""What a JSON Schema means, in a form that does not depend on how it is spelt.

A `Shape` is a union of listed scalar values and of `Variant`s, each of one JSON type. Nested schemas stay
unread `Shape`s until someone asks, which is what lets references be recursive.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

import jsonschema_rs

KINDS = ("string", "number", "boolean", "array", "object", "null")
EXCLUSIONS = ("not", "oneOf")
_REFERENCE = re.compile(r'"\$\w*[rR]ef"')


class Bound(NamedTuple):
    """A limit on a number, a length or a count. Of two lower or two upper bounds, the tighter is greater."""

    limit: Fraction | float = -math.inf  # negated for an upper bound
    exclusive: bool = False


class Condition(NamedTuple):
    """A constraint that is kept whole. The `shapes` of an exclusion are what a value must not match."""

    keyword: str
    detail: Any = None
    shapes: tuple[Shape, ...] = ()


class Source(Protocol):
    def shape(self, *schemas: Any) -> Shape: ...
    def variants(self, *schemas: Any) -> list[Variant]: ...
    def notes(self, keyword: str, *schemas: Any) -> list[Any]: ...
    def name(self, *schemas: Any) -> str | None: ...
    def closure(self, *schemas: Any) -> list[Any]: ...


class Shape:
    """The values that match every one of `schemas`. A document has one Shape for each such set."""

    def __init__(self, source: Source | None, schemas: tuple[Any, ...]) -> None:
        self.source = source
        self.schemas = schemas

    def __and__(self, other: Shape) -> Shape:
        return self.source.shape(*self.schemas, *other.schemas) if self.source else other

    @cached_property
    def name(self) -> str | None:
        return self.source.name(*self.schemas) if self.source else None

    def notes(self, keyword: str) -> list[Any]:
        """The values of an annotation such as `default`, the outermost first."""
        return self.source.notes(keyword, *self.schemas) if self.source else []

    def is_copy_of(self, other: Shape, *, following: bool = False) -> bool:
        """Whether the two are written alike. With references, that is known only by `following` them."""
        if following and self.source and other.source:
            return same_json(self.source.closure(*self.schemas), other.source.closure(*other.schemas))
        return same_json(self.schemas, other.schemas) and not _REFERENCE.search(json.dumps(self.schemas))

    @cached_property
    def _union(self) -> list[Variant]:
        union = self.source.variants(*self.schemas) if self.source else EVERYTHING
        return [variant.settled() for variant in union]

    @cached_property
    def values(self) -> list[str]:
        """The listed scalars, as JSON text."""
        return list(dict.fromkeys(value for variant in self._union for value in variant.values or ()))

    @cached_property
    def variants(self) -> list[Variant]:
        return [variant for variant in self._union if variant.values is None]

    @cached_property
    def _value_set(self) -> frozenset[str]:
        return frozenset(self.values)

    @cached_property
    def is_any(self) -> bool:
        free = {variant.kind for variant in self.variants if variant.is_free}
        return len(free) == 4 and self._value_set >= {"true", "false", "null"}

    @property
    def is_empty(self) -> bool:
        return not self.values and not self.variants

    def admits(self, value: str) -> bool | None:
        """Whether a scalar matches, or None if that cannot be told."""
        if value in self._value_set:
            return True
        verdicts = [variant.admits(value) for variant in self.variants]
        return True if True in verdicts else None if None in verdicts else False

    def describe(self, depth: int = 2) -> str:
        if self.is_any or self.is_empty:
            return "any" if self.is_any else "nothing"
        values = self.values
        if self._value_set >= {"true", "false"}:
            values = ["boolean", *(value for value in values if value not in ("true", "false"))]
        words = [variant.describe(depth) for variant in self.variants] + values
        return listing(dict.fromkeys(words), " | ")


ANY = Shape(None, ())


@dataclass(frozen=True, eq=False)
class Variant:
    kind: str
    name: str | None = None
    values: tuple[str, ...] | None = None
    low: Bound = field(default_factory=Bound)
    high: Bound = field(default_factory=Bound)
    conditions: tuple[Condition, ...] = ()
    step: Fraction | None = None  # an integer is a multiple of 1
    prefix: tuple[Shape, ...] = ()
    properties: Mapping[str, Shape] = field(default_factory=dict)
    patterns: Mapping[str, Shape] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    keys: Shape = ANY
    rest: Shape = ANY  # the items after `prefix`, or the properties that nothing above names
    record: bool = False  # senders use only the names that it declares
    inclusive: bool = False  # one of several objects in an `anyOf`, so a value may mix their names

    def __and__(self, other: Variant) -> Variant:
        values = self.values if other.values is None else other.values
        if self.values is not None and other.values is not None:
            values = tuple(filter(set(other.values).__contains__, self.values))
        conditions = tuple(dict.fromkeys(self.conditions + other.conditions))
        if self.patterns and other.patterns and self.patterns.keys() != other.patterns.keys():
            parts = (*self.patterns.values(), self.rest, *other.patterns.values(), other.rest)
            conditions += (Condition("patternProperties", (*self.patterns, *other.patterns), parts),)
        return Variant(
            self.kind,
            name=self.name if other.is_free else other.name if self.is_free else None,
            values=values,
            low=max(self.low, other.low),
            high=max(self.high, other.high),
            conditions=conditions,
            step=_common_multiple(self.step, other.step),
            prefix=tuple(
                self.item(i) & other.item(i) for i in range(max(len(self.prefix), len(other.prefix)))
            ),
            properties={
                name: self.member(name) & other.member(name)
                for name in {**self.properties, **other.properties}
            },
            patterns={
                pattern: self.patterns.get(pattern, self.rest) & other.patterns.get(pattern, other.rest)
                for pattern in {**self.patterns, **other.patterns}
            },
            required=self.required | other.required,
            keys=self.keys & other.keys,
            rest=self.rest & other.rest,
            record=self.record or other.record,
            inclusive=self.inclusive or other.inclusive,
        )

    def item(self, index: int) -> Shape:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def member(self, name: str) -> Shape:
        shape = self.properties.get(name)
        for pattern, patterned in self.patterns.items():
            if matches("pattern", pattern, name) is not False:
                shape = patterned if shape is None else shape & patterned
        return shape or self.rest

    @property
    def is_integer(self) -> bool:
        return self.step is not None and self.step.denominator == 1

    @cached_property
    def is_free(self) -> bool:
        """Whether every value of its kind matches."""
        if self.values is not None or self.low != Bound() or self.high != Bound():
            return False
        if self.conditions or self.step or self.required or self.properties or self.patterns or self.prefix:
            return False
        return all(schema in (True, {}) for schema in (*self.rest.schemas, *self.keys.schemas))

    @cached_property
    def tags(self) -> dict[str, str]:
        """The required properties that have one possible value."""
        members = {name: self.member(name) for name in sorted(self.required)}
        return {name: m.values[0] for name, m in members.items() if len(m.values) == 1 and not m.variants}

    def clashes(self, other: Variant) -> bool:
        """Whether a tag that both have differs."""
        return self.tags | other.tags != other.tags | self.tags

    def settled(self) -> Variant:
        """The same values in their plainest form: lists filtered, and bounds moved onto a multiple."""
        if self.values is not None:
            verdicts = {value: self.admits(value, formats=False) for value in self.values}
            if None not in verdicts.values():
                return Variant(self.kind, values=tuple(value for value in verdicts if verdicts[value]))
            listed = Condition("enum", frozenset(self.values))
            return replace(self, values=None, conditions=(*self.conditions, listed))
        low, high = _on_step(self.low, self.step), _on_step(self.high, self.step)
        if _apart(low, high):
            return Variant(self.kind, values=())
        return self if (low, high) == (self.low, self.high) else replace(self, low=low, high=high)

    def enumerated(self, most: int = 1000) -> list[str] | None:
        """The numbers of a short range."""
        low, high, step = self.low.limit, -self.high.limit, self.step or 1
        if self.kind != "number" or self.conditions or not high - low <= (most * step if self.step else 0):
            return None
        numbers = (low + step * index for index in range(int((high - low) / step) + 1))
        return [number_text(number) for number in numbers]

    def admits(self, text: str, *, formats: bool = True) -> bool | None:
        value = json.loads(text)
        if kind_of(value) != self.kind:
            return False
        if self.kind in ("string", "number"):
            size = len(value) if self.kind == "string" else Fraction(text)
            if Bound(size) < self.low or Bound(-size) < self.high or (self.step and size % self.step):
                return False
        verdicts: list[bool | None] = []
        for keyword, detail, shapes in self.conditions:
            if keyword in EXCLUSIONS and shapes:
                verdicts += [None if (found := s.admits(text)) is None else not found for s in shapes]
            elif keyword == "if" and (holds := shapes[0].admits(text)) is not None:
                verdicts.append(shapes[1 if holds else 2].admits(text))
            elif keyword in ("pattern", "format"):
                verdicts.append((keyword == "format" and not formats) or matches(keyword, detail, value))
            else:
                verdicts.append(None)
        return False if False in verdicts else None if None in verdicts else True

    def excludes(self, shape: Shape, depth: int = 3) -> bool:
        """Whether it is certain that nothing that a sender of this variant sends matches `shape`."""
        return all(self.admits(value) is False for value in shape.values) and all(
            self._excludes(other, depth) for other in shape.variants if other.kind == self.kind
        )

    def _excludes(self, other: Variant, depth: int) -> bool:
        if self.clashes(other) or _apart(self.low, other.high) or _apart(other.low, self.high):
            return True
        if depth and self.record and not self.inclusive:
            undeclared = (name for name in other.required - self.required if name not in self.properties)
            if any(self.member(name).is_any for name in undeclared):
                return True
        for name in self.required | other.required if depth else ():
            ours, theirs = self.member(name), other.member(name)
            if all(theirs.admits(value) is False for value in ours.values) and all(
                variant.excludes(theirs, depth - 1) for variant in ours.variants
            ):
                return True
        return False

    def describe(self, depth: int = 2) -> str:
        if self.kind == "number":
            return "integer" if self.is_integer else "number"
        if self.kind == "object" and self.name:
            return self.name
        if self.kind in ("array", "object") and depth and not self.properties and not self.prefix:
            inner = self.rest.describe(depth - 1)
            if inner not in ("any", "nothing"):
                inner = f"({inner})" if " | " in inner else inner
                return f"{'array' if self.kind == 'array' else 'map'} of {inner}"
        return self.kind


EVERYTHING = [
    Variant(kind, values={"boolean": ("true", "false"), "null": ("null",)}.get(kind)) for kind in KINDS
]


def kind_of(value: Any) -> str:
    kinds = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
    return kinds.get(type(value), "null")


def json_text(value: Any) -> str:
    """One spelling for each JSON value: 1.0 is 1, and is not true."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list):
        return f"[{', '.join(map(json_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json_text(key)}: {json_text(value[key])}" for key in sorted(value)) + "}"
    return json.dumps(value, ensure_ascii=False)


def same_json(one: Any, other: Any) -> bool:
    """Also as text, because in Python 1 equals true."""
    return bool(one == other) and json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def number_text(number: Fraction | float) -> str:
    return str(int(number) if number == int(number) else float(number))


def listing(words: Iterable[str], separator: str = ", ", most: int = 8) -> str:
    words = list(words)
    return separator.join(words if len(words) <= most else [*words[:most], f"{len(words) - most} more"])


def matches(keyword: str, detail: str, value: Any) -> bool | None:
    """Whether a value has a pattern or a format, or None if the validator cannot tell."""
    try:
        return _validator(keyword, detail).is_valid(value)
    except (ValueError, jsonschema_rs.ValidationError):
        return None


@lru_cache(maxsize=256)
def _validator(keyword: str, detail: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for({keyword: detail}, validate_formats=True, ignore_unknown_formats=False)


def _apart(low: Bound, high: Bound) -> bool:
    return low.limit > -high.limit or (low.limit == -high.limit and (low.exclusive or high.exclusive))


def _on_step(bound: Bound, step: Fraction | None) -> Bound:
    if step is None or bound == Bound():
        return bound
    steps = bound.limit / step
    return Bound((math.floor(steps) + 1 if bound.exclusive else math.ceil(steps)) * step)


def _common_multiple(one: Fraction | None, other: Fraction | None) -> Fraction | None:
    if one is None or other is None:
        return one or other
    return Fraction(math.lcm(one.numerator, other.numerator), math.gcd(one.denominator, other.denominator))
