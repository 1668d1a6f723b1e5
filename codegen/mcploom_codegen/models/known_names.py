"""A type that a new revision renames keeps its earlier name, so that programs and overlays still find it."""

from collections.abc import Container, Iterator
from dataclasses import replace

from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.shapes import Schema, is_object

from .model import Model
from .results import LEAST_LIKENESS, likeness, own_fields, with_results_traced


def with_known_names(model: Model, previous: Model, known: Container[str]) -> Model:
    """`model` in the names of the revision before it. Each new name stays as an alias.

    `known` are the names that any other revision has: those are not new.
    """
    model = with_results_traced(model, previous)
    earlier = _renames(model, previous, known)
    if not earlier:
        return model

    def name_of(name: str) -> str:
        return earlier.get(name, name)

    def subject_of(subject: str) -> str:
        name, dot, key = subject.partition(".")
        return name_of(name) + dot + key

    renamed = sorted((old, new) for new, old in earlier.items() if new not in model.inline)
    types = {name_of(name): shapes.rename(schema, name_of) for name, schema in model.types.items()}
    return replace(
        model,
        types=types | {new: shapes.ref(old) for old, new in renamed},
        methods={
            name: replace(
                method,
                definition=name_of(method.definition),
                params=name_of(method.params),
                result=method.result and name_of(method.result),
            )
            for name, method in model.methods.items()
        },
        errors={name_of(name): code for name, code in model.errors.items()},
        inline=sorted(map(name_of, model.inline)),
        deprecated=sorted(map(subject_of, model.deprecated)),
        descriptions={subject_of(subject): text for subject, text in model.descriptions.items()},
        renamed=renamed,
    )


def _renames(model: Model, previous: Model, known: Container[str]) -> dict[str, str]:
    """The earlier name of each type that is found in the place of one which has gone, and is like it."""
    earlier: dict[str, str] = {}
    pairs = [(name, name) for name in sorted(model.types.keys() & previous.types.keys())]

    def consider(new: str, old: str) -> None:
        is_free = new not in known and new not in earlier and old not in model.types
        is_named_alike = (new in model.inline) == (old in previous.inline)
        if (
            is_free
            and is_named_alike
            and old not in earlier.values()
            and _is_alike(new, model, old, previous)
        ):
            earlier[new] = old
            pairs.append((new, old))

    for name in sorted(model.methods.keys() & previous.methods.keys()):
        method, before = model.methods[name], previous.methods[name]
        consider(method.definition, before.definition)
        if method.result and before.result:
            consider(method.result, before.result)
    by_code = {code: name for name, code in previous.errors.items() if name in previous.types}
    for name, code in model.errors.items():
        if code in by_code:
            consider(name, by_code[code])
    for pair in pairs:  # Grows while it is read.
        for new, old in _in_same_place(model.types[pair[0]], previous.types[pair[1]]):
            consider(new, old)
    return earlier


def _in_same_place(new: Schema, old: Schema) -> Iterator[tuple[str, str]]:
    if is_object(new) and is_object(old):
        for key in sorted(new["properties"].keys() & old["properties"].keys()):
            yield from _in_same_place(new["properties"][key], old["properties"][key])
    elif not is_object(new) and not is_object(old):
        yield from ((one, other) for one in shapes.references(new) for other in shapes.references(old))


def _is_alike(new: str, model: Model, old: str, previous: Model) -> bool:
    ours, theirs = model.types[new], previous.types[old]
    if not (is_object(ours) and is_object(theirs)):
        return ours == theirs or ours.keys() == theirs.keys() == {"anyOf"}
    tags, old_tags = shapes.constants_of(ours), shapes.constants_of(theirs)
    fields, old_fields = own_fields(new, model), own_fields(old, previous)
    is_similar = fields == old_fields or likeness(fields, old_fields) >= LEAST_LIKENESS
    needed = {*ours["required"], *theirs["required"]} & (fields | old_fields)
    return is_similar and needed <= fields & old_fields and tags == old_tags
