"""What differs between two shapes or two variants, one level deep."""

import json
from collections.abc import Iterator
from enum import Flag, auto
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from mcploom_codegen.diff.documents import Document
from mcploom_codegen.diff.shapes import ANY, Bound, Shape, Variant, json_text, kind_of, listing, number_text


class Effect(Flag):
    NARROWED = auto()  # what a sender used to send may be refused, or mean something else
    WIDENED = auto()  # a receiver may get what it does not expect
    NOTED = auto()  # worth knowing, and no more
    EXTENDED = auto()  # a new optional field: no limit on senders, but one on what a `not` rules out


NARROWED, WIDENED, NOTED, EXTENDED = Effect
NOTHING, BOTH, ALL = Effect(0), NARROWED | WIDENED, ~Effect(0)
ITEMS, OTHERS, KEYS = "[]", "*", "(keys)"

_ANY_KEY = Document(True).shape({"type": "string"})
_EXCERPT = 70
_MOST_VALUES = 50
_MEASURES = {"number": "", "string": " length", "array": " number of items", "object": " number of fields"}


class Finding(NamedTuple):
    rule: str
    message: str
    effect: Effect
    step: str | None = None
    texts: tuple[str, str] | None = None  # the old and the new wording, where that is what changed


class Link(NamedTuple):
    """Two things to compare next, and the effects of that comparison that count."""

    old: Shape | Variant
    new: Shape | Variant
    step: str | None = None
    counts: Effect = ALL


def only(effect: Effect, condition: object) -> Effect:
    return effect if condition else NOTHING


def undecidable(what: str, effect: Effect = BOTH) -> Finding:
    return Finding("undecidable", f"{what}; compatibility cannot be decided", effect)


def compare_notes(old: Shape, new: Shape) -> Iterator[Finding]:
    before, after = ("\n".join(sorted({str(text) for text in s.notes("description")})) for s in (old, new))
    yield from compare_wording("description", before, after)
    if True in new.notes("deprecated") and True not in old.notes("deprecated"):
        yield Finding("deprecated", "deprecated", NOTED)
    before, after = ("".join(map(str, shape.notes("x-mcp-header")[:1])) for shape in (old, new))
    if before.lower() != after.lower():
        message = f"now mirrored in the header Mcp-Param-{after}" if after else "no longer sent in a header"
        yield Finding("header-changed", message, NARROWED if after else NOTED)


def compare_wording(what: str, old: str, new: str) -> Iterator[Finding]:
    before, after = old.split(), new.split()
    if before == after:
        return
    start = max(sum(takewhile(bool, map(eq, before, after))) - 2, 0)
    was, now = (("…" if start else "") + " ".join(words[start:]) for words in (before, after))
    was, now = (f'"{text[:_EXCERPT]}…"' if len(text) > _EXCERPT else f'"{text}"' for text in (was, now))
    detail = f"changed from {was} to {now}" if before and after else f"added: {now}" if after else "removed"
    yield Finding(f"{what}-changed", f"{what} {detail}", NOTED, texts=(old, new))


def compare_types(old: Shape, new: Shape) -> Iterator[Finding]:
    """The listed values, and the kinds for which only one side has a variant."""
    (lost, lost_kinds), (gained, gained_kinds) = _beyond(old, new), _beyond(new, old)
    if lost_kinds or gained_kinds:
        effect = only(NARROWED, lost or lost_kinds) | only(WIDENED, gained or gained_kinds)
        verb = {NARROWED: "narrowed", WIDENED: "widened", BOTH: "changed"}[effect]
        message = f"type {verb} from {old.describe()} to {new.describe()}"
        if effect != BOTH and len(message) > _EXCERPT and not (old.is_any or new.is_any):
            wider, kinds = (old, lost_kinds) if effect is NARROWED else (new, gained_kinds)
            words = [variant.describe(1) for variant in wider.variants if variant.kind in kinds]
            what = listing(dict.fromkeys([*words, *lost, *gained]), " or ")
            message = f"can {'no longer' if effect is NARROWED else 'now also'} be {what}"
        yield Finding(f"type-{verb}", message, effect)
        return
    if lost:
        yield Finding("value-removed", f"no longer allows {listing(lost, most=_MOST_VALUES)}", NARROWED)
    if gained:
        yield Finding("value-added", f"now also allows {listing(gained, most=_MOST_VALUES)}", WIDENED)


def _beyond(ours: Shape, theirs: Shape) -> tuple[list[str], set[str]]:
    values, kinds = list(ours.values), set()
    open_kinds = {variant.kind for variant in theirs.variants}
    for variant in ours.variants:
        if variant.kind not in open_kinds:
            if numbers := variant.enumerated():
                values += numbers
            else:
                kinds.add(variant.kind)
    values = [value for value in values if not theirs.admits(value)]
    if values:
        kinds |= _kinds(values) - _kinds(theirs.values) - open_kinds
    return values, kinds


def _kinds(values: list[str]) -> set[str]:
    return {kind_of(json.loads(value)) for value in values}


def compare_bounds(old: Variant, new: Variant) -> Iterator[Finding]:
    for word, sign, before, after in (("minimum", 1, old.low, new.low), ("maximum", -1, old.high, new.high)):
        if before != after:
            was, now = _bound_text(before, sign), _bound_text(after, sign)
            change = f"changed from {was} to {now}" if was and now else f"is now {now}" if now else "removed"
            rule, effect = ("bound-tightened", NARROWED) if after > before else ("bound-loosened", WIDENED)
            yield Finding(rule, f"{word}{_MEASURES[old.kind]} {change}", effect)
    if old.step != new.step:
        narrowed = new.step and (not old.step or old.step % new.step)
        widened = old.step and (not new.step or new.step % old.step)
        verb = "changed" if narrowed and widened else "narrowed" if narrowed else "widened"
        was, now = (
            v.describe() if v.step in (None, 1) else f"multiples of {number_text(v.step or 1)}"
            for v in (old, new)
        )
        effect = only(NARROWED, narrowed) | only(WIDENED, widened)
        yield Finding(f"type-{verb}", f"type {verb} from {was} to {now}", effect)


def _bound_text(bound: Bound, sign: int) -> str:
    if bound == Bound():
        return ""
    return number_text(sign * bound.limit) + (" (exclusive)" if bound.exclusive else "")


def compare_items(old: Variant, new: Variant) -> Iterator[Link]:
    fixed, most = max(len(old.prefix), len(new.prefix)), -max(old.high, new.high).limit
    for index in range(int(min(fixed, most))):
        yield Link(old.item(index), new.item(index), f"[{index}]")
    if most > fixed:
        yield Link(old.rest, new.rest, ITEMS)


def compare_fields(old: Variant, new: Variant) -> Iterator[Finding | Link]:
    before, after = ({**v.properties, **dict.fromkeys(sorted(v.required))} for v in (old, new))
    added = {_letters(name): name for name in after if name not in before}
    for name in {**before, **after}:
        was, now = old.member(name), new.member(name)
        if name not in before:
            yield from _added_field(name, old, new)
        elif name not in after and _unused(name, new):
            successor = added.get(_letters(name))
            hint = f"; perhaps renamed to {successor}" if successor else ""
            yield Finding("field-removed", f"removed{hint}", BOTH, name)
        else:
            if name in new.required and name not in old.required:
                yield Finding("field-required", "now required", NARROWED, name)
            if name in old.required and name not in new.required:
                yield Finding("field-optional", "no longer required", WIDENED, name)
            yield from _compare_defaults(name, was, now, omitted=name not in old.required | new.required)
            yield Link(was, now, name)
    yield from _compare_other_fields(old, new)


def _unused(name: str, variant: Variant) -> bool:
    """Whether a name that a variant does not declare is out of use, as opposed to a key of a map."""
    shape = variant.member(name)
    return shape.is_empty or (variant.record and shape.is_any)


def _added_field(name: str, old: Variant, new: Variant) -> Iterator[Finding | Link]:
    was, now = old.member(name), new.member(name)
    refused = only(WIDENED, was.is_empty and not now.is_empty)
    what = f"field ({now.describe()})"
    if name in new.required:
        yield Finding("required-field-added", f"new required {what}", NARROWED | refused, name)
    else:
        yield Finding("field-added", f"new optional {what}", refused or NOTED | EXTENDED, name)
    if not _unused(name, old):
        yield Link(was, now, name, BOTH)


def _compare_defaults(name: str, old: Shape, new: Shape, *, omitted: bool) -> Iterator[Finding]:
    # A default of null is how some libraries write "no default".
    was, now = (json_text(next(iter(shape.notes("default")), None)) for shape in (old, new))
    if was == now:
        return
    if was == "null":
        yield Finding("default-added", f"now states its default, {now}", NOTED, name)
    elif now == "null":
        yield Finding("default-removed", f"no longer states a default (was {was})", NOTED, name)
    else:
        yield Finding(
            "default-changed", f"default changed from {was} to {now}", NARROWED if omitted else NOTED, name
        )


def _compare_other_fields(old: Variant, new: Variant) -> Iterator[Finding | Link]:
    if new.rest.is_empty and not old.rest.is_empty:
        yield Finding("object-closed", "no longer allows undeclared fields", NARROWED)
    elif old.rest.is_empty and not new.rest.is_empty:
        yield Finding("object-opened", "now allows undeclared fields", WIDENED)
    else:
        yield Link(old.rest, new.rest, OTHERS)
    if old.patterns and new.patterns and old.patterns.keys() != new.patterns.keys():
        yield undecidable("patternProperties changed")
    for pattern in {**old.patterns, **new.patterns}:
        yield Link(old.patterns.get(pattern, old.rest), new.patterns.get(pattern, new.rest), f"/{pattern}/")
    yield Link(_ANY_KEY if old.keys is ANY else old.keys, _ANY_KEY if new.keys is ANY else new.keys, KEYS)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()
