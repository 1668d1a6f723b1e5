"""Class names that a person would choose, for the objects that tool schemas leave unnamed.

The normaliser names such an object after its whole path, once for each tool. Here the copies become one
class, so that what one tool returns can be passed to the next, and each gets the shortest clear name.
"""

import json
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from itertools import chain, count

from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.names import RESERVED_CLASSES, pascal_case
from mcploom_codegen.pipeline.normalise import Normaliser, distinction
from mcploom_codegen.pipeline.shapes import Schema

_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]{1,60}")
_PLURALS = [
    (re.compile(pattern), singular)
    for pattern, singular in (
        (r"(?<=[Cc]hild)ren$", ""),
        (r"(?<=[a-z][^aeiouvk])ies$", "y"),
        (r"(ss|ch|sh|x|tatus|lias)es$", r"\1"),
        (r"(?<=[a-z][^sui])s$", ""),
    )
]


@dataclass
class Classes:
    types: dict[str, Schema] = field(default_factory=dict)
    docs: dict[str, str] = field(default_factory=dict)
    """By subject: `Type` or `Type.key`."""


@dataclass(frozen=True)
class _Place:
    """Where an object with no name of its own is first found."""

    owner: str
    """The tool or the named definition that it is in."""
    parent: str
    word: str
    is_title: bool = False


def rename_classes(
    source: Normaliser, roots: Mapping[str, str], used: Iterable[Schema], reserved: set[str]
) -> tuple[Classes, dict[str, str]]:
    """The types that `used` needs, and each one's new name. `roots` gives the tool of each root type."""
    needed = shapes.reachable((name for schema in used for name in shapes.references(schema)), source.types)
    places = _places(source, roots)
    original = _originals(source, needed, places)
    names = _names(original, places, RESERVED_CLASSES | reserved)
    renamed = {name: names[original[name]] for name in needed}
    classes = Classes(
        {new: shapes.rename(source.types[old], renamed.__getitem__) for old, new in names.items()}
    )
    for subject, text in source.descriptions.items():
        name, dot, key = subject.partition(".")
        if name in names:
            classes.docs[names[name] + dot + key] = text
    return classes, renamed


def _names(original: Mapping[str, str], places: Mapping[str, _Place], reserved: Set[str]) -> dict[str, str]:
    """A name for each original: one that a schema gave it, else its word alone, else with where it is."""
    names = {original[name]: name for name in sorted(original, reverse=True) if name not in places}
    owners: dict[str, set[str]] = {}
    for name, first in original.items():
        if first not in names:
            owners.setdefault(first, set()).add(places[name].owner)
    taken = {*reserved, *names.values()}
    general = {name for name in owners if places[name].is_title or len(owners[name]) > 1}
    claims = Counter(places[name].word for name in general)
    neighbours = Counter((places[name].owner, places[name].word) for name in owners)
    for name in (name for name in places if name in owners):
        place = places[name]
        if (
            name in general
            and claims[place.word] == 1
            and place.word[0].isalpha()
            and place.word not in taken
        ):
            wanted = place.word
        elif neighbours[place.owner, place.word] == 1 or place.parent not in places:
            wanted = place.owner + place.word
        else:
            wanted = names.get(original.get(place.parent, ""), place.owner) + place.word
        choices = chain((wanted, f"{wanted}Entry"), (f"{wanted}{number}" for number in count(2)))
        names[name] = next(each for each in choices if each not in taken and not keyword.iskeyword(each))
        taken.add(names[name])
    return names


def _places(source: Normaliser, roots: Mapping[str, str]) -> dict[str, _Place]:
    """Parents come before their children."""
    tops = sorted(name for name in source.types if name in roots or name not in source.inline)
    pending = [(name, roots.get(name, name)) for name in tops]
    places = {
        name: _Place(owner, "", title, is_title=True)
        for name, owner in pending
        if name in roots and (title := _title(source.types[name]))
    }
    for parent, owner in pending:  # Grows while it is read.
        schema = source.types[parent]
        members = [
            (pascal_case(key) or "Field", value) for key, value in schema.get("properties", {}).items()
        ]
        for word, value in [*members, ("", shapes.without(schema, "properties"))]:
            for name, full_word in _children(value, word, source):
                if name in source.inline and name not in places and name not in roots:
                    title = _title(source.types[name])
                    places[name] = _Place(owner, parent, title or full_word or "Object", bool(title))
                    pending.append((name, owner))
    return places


def _title(schema: Schema) -> str | None:
    """A title that is the name of a class on the server's side, and not a phrase."""
    return title if _CLASS_NAME.fullmatch(title := schema.get("title", "")) else None


def _children(schema: Schema, word: str, source: Normaliser) -> Iterator[tuple[str, str]]:
    if name := shapes.name_of(schema):
        yield name, word
    for key, suffix in (("items", "Item"), ("additionalProperties", "Value")):
        if key in schema:
            yield from _children(schema[key], _singular(word) or word + suffix, source)
    members = schema.get("anyOf", [])
    objects = {
        name: source.types[name] for each in members if (name := shapes.name_of(each)) in source.inline
    }
    for member in members:
        own = objects.get(shapes.name_of(member) or "")
        others = [other for other in objects.values() if other is not own]
        yield from _children(member, word + (distinction(own, others) if own and others else ""), source)


def _singular(word: str) -> str | None:
    return next((plural.sub(singular, word) for plural, singular in _PLURALS if plural.search(word)), None)


def _originals(source: Normaliser, needed: list[str], places: Mapping[str, _Place]) -> dict[str, str]:
    """For each type, the first with its shape, its word and its descriptions. Children come first."""
    first: dict[str, str] = {}
    original: dict[str, str] = {}
    for name in needed:
        original[name] = name
        if shapes.is_object(source.types[name]):
            word = places[name].word if name in places else name.partition("_")[0]
            schema = shapes.rename(source.types[name], lambda used: original.get(used, used))
            texts = [source.descriptions.get(f"{name}.{key}") for key in schema["properties"]]
            # Whether it is closed does not count: libraries close an object in outputs and not in inputs.
            likeness = [word, schema["properties"], schema["required"], texts]
            original[name] = first.setdefault(json.dumps(likeness, sort_keys=True), name)
    return original
