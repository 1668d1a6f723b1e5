"""Docstrings: an overlay's summary or the schema's own description, then the facts that the models hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from mcploom_codegen.models import Method, Model
from mcploom_codegen.pipeline.shapes import Types

from .merge import Merged


def subjects(types: Types) -> Iterator[str]:
    for name, schema in types.items():
        yield name
        yield from (f"{name}.{key}" for key in schema.get("properties", ()))


def span(having: Iterable[str], among: Sequence[str]) -> str:
    """A sentence on which revisions have something. It is empty if they all do."""
    having = sorted(having)
    if not having or having == list(among):
        return ""
    start = among.index(having[0])
    if having == list(among[start:]):
        return f"Since {having[0]}."
    if len(having) > 1 and having == list(among[: len(having)]):
        return f"Until {having[-1]}."
    return f"Only in {_listed(having)}."


def type_docs(model: Model, summaries: Mapping[str, str]) -> dict[str, str]:
    """For the types of one revision or extension."""
    facts = _uses(model.methods)
    for subject in model.deprecated:
        facts.setdefault(subject, []).append("Deprecated.")
    return _joined(model.types, {**summaries, **model.descriptions}, facts)


def merged_docs(
    merged: Merged, revisions: Sequence[Model], summaries: Mapping[str, str], notes: Mapping[str, str]
) -> dict[str, str]:
    having: dict[str, set[str]] = {}
    deprecated: dict[str, str] = {}
    prose = dict(summaries)
    for model in revisions:
        for name, own_name in sorted(merged.pairs[model.name]):
            for own in subjects({own_name: model.types[own_name]}):
                subject = name + own.removeprefix(own_name)
                having.setdefault(subject, set()).add(model.name)
                if own in model.deprecated:
                    deprecated.setdefault(subject, model.name)
                if own in model.descriptions:
                    prose[subject] = model.descriptions[own]
    facts = _uses(merged.methods)
    for subject, names in having.items():
        # A field is dated only where it differs from its type.
        owner, _, key = subject.partition(".")
        among = sorted(having[owner]) if key else [model.name for model in revisions]
        facts.setdefault(subject, []).append(span(names, among))
    for subject, name in deprecated.items():
        facts[subject].append(f"Deprecated in {name}.")
    for subject, note in notes.items():
        facts.setdefault(subject, []).append(note)
    return _joined(merged.types, prose, facts)


def method_doc(method: Method, docs: Mapping[str, str], reference: str | None) -> str:
    """That of its message, with a link into the specification."""
    link = f"\n\n{reference}#{method.definition.lower()}" if reference else ""
    return docs[method.definition] + link


def _uses(methods: Mapping[str, Method]) -> dict[str, list[str]]:
    roles: dict[tuple[str, str], list[str]] = {}
    for name, method in methods.items():
        kind = "request" if method.is_request else "notification"
        for subject, role in (
            (method.definition, kind),
            (method.params, "params of"),
            (method.result, "result of"),
        ):
            if subject:
                roles.setdefault((subject, role), []).append(f"`{name}`")
    uses: dict[str, list[str]] = {}
    for (subject, role), names in roles.items():
        uses.setdefault(subject, []).append(f"The {role} {_listed(names)}.")
    return uses


def _joined(types: Types, prose: Mapping[str, str], facts: Mapping[str, list[str]]) -> dict[str, str]:
    docs = {}
    for subject in subjects(types):
        parts = [prose.get(subject, ""), " ".join(filter(None, facts.get(subject, ())))]
        is_short = sum(map(len, parts)) < 95 and "\n" not in parts[0]
        docs[subject] = (" " if is_short else "\n\n").join(filter(None, parts))
    return docs


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
