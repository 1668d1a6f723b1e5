"""Compares two schemas all the way down.

Examining a pair of shapes or variants gives findings, and links to further pairs. The differences are
whatever can be reached along those links, so a poor guess at which variants of two unions belong together
can add a finding but never hide one.

Recursion is settled by iteration: a pair is taken to be equal until an effect is found in it, and then
every pair that relied on that is examined again. Effects only grow, so this ends.
"""

import json
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import or_
from typing import TypeVar

from mcploom_codegen.diff import rules
from mcploom_codegen.diff.documents import MOST_VARIANTS, Document, TooComplexError
from mcploom_codegen.diff.rules import (
    ALL,
    BOTH,
    EXTENDED,
    NARROWED,
    NOTED,
    NOTHING,
    WIDENED,
    Effect,
    Finding,
    Link,
)
from mcploom_codegen.diff.shapes import EXCLUSIONS, Condition, Shape, Variant, listing

Node = Shape | Variant
Pair = tuple[Node, Node]
Owner = tuple[str | None, str | None]
T = TypeVar("T")

_WIDER_FORMATS = {"uri": ("uri-reference", "iri", "iri-reference"), "email": ("idn-email",), "url": ("uri",)}
_MOST_CASES = 50
_MOST_NESTED = 24  # examinations on the stack; deeper pairs wait their turn


@dataclass(frozen=True)
class Difference:
    finding: Finding
    path: tuple[str, ...]  # from the root
    owner: Owner  # the old and new name of the nearest definition on the path
    local_path: tuple[str, ...]  # from that definition


class Comparison:
    def __init__(self) -> None:
        self._entries: dict[Pair, list[Finding | Link]] = {}
        self._effects: dict[Pair, Effect] = {}  # of all that a pair leads to, as far as is known
        self._readers: dict[Pair, dict[Pair, None]] = defaultdict(dict)
        self._stale: dict[Pair, None] = {}
        self._examining: list[Pair] = []
        # What does not change from one examination of a pair to the next.
        self._candidates, self._possible = cache(_candidates), cache(_possible)

    def differences(
        self, old: Node, new: Node, skipping: Container[str] = (), owners: set[Owner] | None = None
    ) -> Iterator[Difference]:
        """A type that occurs several times under one top-level field is reported at its shortest path.

        `skipping` names top-level fields to leave out, and `owners` collects the definitions that are met.
        """
        self._effect(old, new)
        while self._stale:
            self._examine(next(iter(self._stale)))

        @cache
        def entries(pair: Pair) -> list[Finding | Link]:
            found = self._entries[pair]
            return found if owners is not None else [e for e in found if self._effect_of(e)]

        queue: deque[tuple[Link, tuple[str, ...], Owner, int]] = deque(
            [(Link(old, new), (), (None, None), 0)]
        )
        seen = set()
        while queue:
            (old, new, _, counts), path, owner, start = queue.popleft()
            if (old, new, counts, path[:1]) in seen:
                continue
            seen.add((old, new, counts, path[:1]))
            if new.name and (old.name == new.name or (isinstance(new, Variant) and new.properties)):
                owner, start = (old.name, new.name), len(path)
                if owners is not None:
                    owners.add(owner)
            for entry in entries((old, new)):
                place = path if entry.step is None else (*path, entry.step)
                if place and place[0] in skipping:
                    continue
                if isinstance(entry, Link):
                    queue.append((entry._replace(counts=entry.counts & counts), place, owner, start))
                elif entry.effect & counts & ~EXTENDED:
                    if entry.rule == "field-removed" and entry.effect != entry.effect & counts:
                        entry = entry._replace(message="no longer declared in one of the alternatives")
                    finding = entry._replace(effect=entry.effect & counts)
                    yield Difference(finding, place, owner, place[start:])

    def _effect(self, old: Node, new: Node) -> Effect:
        pair = old, new
        if pair not in self._effects:
            self._effects[pair] = NOTHING
            self._stale[pair] = None
            if len(self._examining) < _MOST_NESTED:
                self._examine(pair)
        if self._examining:
            self._readers[pair][self._examining[-1]] = None
        return self._effects[pair]

    def _effect_of(self, entry: Finding | Link) -> Effect:
        return self._effect(entry.old, entry.new) & entry.counts if isinstance(entry, Link) else entry.effect

    def _examine(self, pair: Pair) -> None:
        del self._stale[pair]
        self._examining.append(pair)
        entries = self._compare(*pair)
        effect = reduce(or_, map(self._effect_of, entries), self._effects[pair])
        self._examining.pop()
        self._entries[pair] = entries
        if effect != self._effects[pair]:
            self._effects[pair] = effect
            self._stale |= self._readers[pair]

    def _compare(self, old: Node, new: Node) -> list[Finding | Link]:
        try:
            if isinstance(old, Shape) and isinstance(new, Shape):
                return [] if old.is_copy_of(new) else list(self._shapes(old, new))
            assert isinstance(old, Variant) and isinstance(new, Variant)
            return list(self._variants(old, new))
        except TooComplexError:
            if isinstance(old, Shape) and isinstance(new, Shape) and old.is_copy_of(new, following=True):
                return []
            return [rules.undecidable(f"has over {MOST_VARIANTS} combinations")]

    def _has(self, effect: Effect, old: Node, new: Node) -> bool:
        return bool(self._effect(old, new) & effect)

    def _shapes(self, old: Shape, new: Shape) -> Iterator[Finding | Link]:
        yield from rules.compare_notes(old, new)
        if old.is_any and new.is_any:
            return
        types = list(rules.compare_types(old, new))
        yield from types
        if types and (old.is_any or new.is_any):
            return
        for kind in ("string", "number", "array", "object"):
            before, after = ([variant for variant in s.variants if variant.kind == kind] for s in (old, new))
            if len(before) == len(after) == 1:
                yield Link(before[0], after[0])
            elif before and after:
                yield from self._unions(before, after)

    def _unions(self, before: list[Variant], after: list[Variant]) -> Iterator[Finding | Link]:
        """Each variant is judged against its counterpart, unless another variant takes all its values."""
        successors = self._counterparts(before, after)
        counts = dict.fromkeys(successors.items(), ALL)
        predecessors = {new: old for old, new in successors.items()}
        for effect, ours, theirs, partners in (
            (NARROWED, before, after, successors),
            (WIDENED, after, before, predecessors),
        ):
            unmatched = []
            for variant in ours:
                pair = _ordered(effect, variant, partners[variant]) if variant in partners else None
                if pair and not self._has(effect, *pair):
                    continue
                if cover := self._cover(effect, variant, theirs):
                    yield from cover
                    if pair:
                        counts[pair] &= ~effect
                elif not pair:
                    unmatched.append(_label(variant))
            if unmatched and effect is NARROWED:
                yield Finding("variant-removed", f"can no longer be {listing(unmatched, ' or ')}", effect)
            elif unmatched:
                yield Finding("variant-added", f"can now also be {listing(unmatched, ' or ')}", effect)
        yield from (Link(old, new, counts=effects) for (old, new), effects in counts.items())

    def _counterparts(self, before: list[Variant], after: list[Variant]) -> dict[Variant, Variant]:
        pairs = self._candidates(tuple(before), tuple(after))
        successors: dict[Variant, Variant] = {}
        taken = set()
        for unwanted in (BOTH | NOTED, BOTH, NOTHING):
            for old, new in pairs:
                if (
                    old not in successors
                    and new not in taken
                    and not (unwanted and self._has(unwanted, old, new))
                ):
                    successors[old] = new
                    taken.add(new)
        return successors

    def _cover(self, effect: Effect, variant: Variant, others: list[Variant]) -> list[Link]:
        """Links to variants that take all of a variant's values, whole or one tag at a time."""
        for cases in ([variant], *_splits(variant)):
            links = []
            for case in cases:
                # One that needs another field cannot take all, and a large union is mostly such.
                fitting = (
                    each for each in others if each.required <= case.required and not case.clashes(each)
                )
                pairs = (_ordered(effect, case, other) for other in fitting)
                if not (pair := next((pair for pair in pairs if not self._has(effect, *pair)), None)):
                    break
                links.append(Link(*pair, counts=effect))
            else:
                return links
        return []

    def _variants(self, old: Variant, new: Variant) -> Iterator[Finding | Link]:
        yield from rules.compare_bounds(old, new)
        if old.kind == "array":
            yield from rules.compare_items(old, new)
        if old.kind == "object":
            yield from rules.compare_fields(old, new)
        added = [c for c in new.conditions if not self._implied(NARROWED, c, old)]
        removed = [c for c in old.conditions if not self._implied(WIDENED, c, new)]
        for keyword in dict.fromkeys(condition.keyword for condition in added + removed):
            effect = rules.only(NARROWED, _having(keyword, added)) | rules.only(
                WIDENED, _having(keyword, removed)
            )
            yield _condition_finding(keyword, effect, *(_having(keyword, v.conditions) for v in (old, new)))

    def _implied(self, effect: Effect, condition: Condition, sender: Variant) -> bool:
        """Whether all that `sender` allows meets a condition of the other side."""
        keyword, detail, shapes = condition
        if keyword in EXCLUSIONS:
            ours = [shape for c in sender.conditions if c.keyword in EXCLUSIONS for shape in c.shapes]
            possible = self._possible(sender, shapes)
            return all(any(self._within(effect, shape, own) for own in ours) for shape in possible)
        if keyword == "dependentRequired":
            present, needed = detail
            unsent = sender.record and present not in {*sender.properties, *sender.required}
            if needed in sender.required or (unsent and (sender.rest.is_any or sender.rest.is_empty)):
                return True
        # A wider test in an `if`, or more items under a `maxContains`, can rule out more values.
        exact = {"if": 1, "dependentSchemas": 0}.get(keyword, len(shapes))
        exact = 0 if keyword == "contains" and detail[1] is None else exact
        return any(
            (own.detail == detail or (keyword == "format" and detail in _WIDER_FORMATS.get(own.detail, ())))
            and all(map(partial(self._within, effect ^ BOTH), own.shapes, shapes))
            and all(map(partial(self._within, effect), shapes[:exact], own.shapes))
            for own in _having(keyword, sender.conditions)
        )

    def _within(self, effect: Effect, theirs: Shape, ours: Shape) -> bool:
        """Whether `theirs` has no value that `ours` lacks, where a new optional field counts as a limit."""
        wider = WIDENED if effect is NARROWED else NARROWED | EXTENDED
        return not self._has(wider, *_ordered(effect, ours, theirs))


def _candidates(before: Sequence[Variant], after: Sequence[Variant]) -> list[tuple[Variant, Variant]]:
    """The pairs that may be one variant before and after, the likeliest first."""

    def likeness(old: Variant, new: Variant) -> tuple[bool, bool, float]:
        names = old.properties.keys() | new.properties.keys()
        shared = len(old.properties.keys() & new.properties.keys()) / len(names) if names else 1
        return bool(old.tags) and old.tags == new.tags, bool(old.name) and old.name == new.name, shared

    pairs = {(old, new): likeness(old, new) for old in before for new in after if not old.clashes(new)}
    return sorted((pair for pair in pairs if any(pairs[pair])), key=pairs.__getitem__, reverse=True)


def _possible(sender: Variant, shapes: Sequence[Shape]) -> list[Shape]:
    return [shape for shape in shapes if not sender.excludes(shape)]


def _ordered(effect: Effect, ours: T, theirs: T) -> tuple[T, T]:
    """Old and new. Narrowing is sought from the old side, and widening from the new."""
    return (ours, theirs) if effect is NARROWED else (theirs, ours)


def _splits(variant: Variant) -> Iterator[list[Variant]]:
    for name in sorted(variant.required):
        shape = variant.member(name)
        if not shape.variants and 1 < len(shape.values) <= _MOST_CASES:
            constants = (Document(True).shape({"const": json.loads(value)}) for value in shape.values)
            yield [replace(variant, properties={**variant.properties, name: tag}) for tag in constants]


def _label(variant: Variant) -> str:
    if variant.name:
        return variant.describe()
    if not variant.properties:
        limited = not variant.is_free and variant.describe() == variant.kind
        return f"{'another kind of ' * limited}{variant.describe()}"
    tags = [f"{name} = {value}" for name, value in variant.tags.items()]
    return f"an object with {listing(tags or variant.properties)}"


def _having(keyword: str, conditions: Iterable[Condition]) -> list[Condition]:
    return [condition for condition in conditions if condition.keyword == keyword]


def _condition_finding(keyword: str, effect: Effect, old: list[Condition], new: list[Condition]) -> Finding:
    verb = "changed" if old and new else "added" if new else "removed"
    if keyword == "uniqueItems":
        return Finding(
            f"uniqueness-{verb}", "items must now differ" if new else "items may now repeat", effect
        )
    if keyword == "dependentRequired":
        pairs = [(c.detail, "now") for c in new if c not in old] + [
            (c.detail, "no longer") for c in old if c not in new
        ]
        message = listing(f"{present} {when} needs {needed}" for (present, needed), when in pairs)
        return Finding("dependency-changed", message, effect)
    if keyword in ("pattern", "format", "$ref"):
        was, now = (" and ".join(condition.detail for condition in side) for side in (old, new))
        what = "a reference that cannot be followed was" if keyword == "$ref" else keyword
        message = f"{what} changed from {was} to {now}" if old and new else f"{what} {verb}: {was or now}"
        if keyword == "format" or (keyword == "pattern" and verb != "changed"):
            return Finding(f"{keyword}-{verb}", message, effect)
        return rules.undecidable(message, effect)
    if keyword == "oneOf":
        return rules.undecidable("the alternatives of a oneOf may overlap differently", effect)
    return rules.undecidable(f"the {keyword!r} constraint was {verb}", effect)
