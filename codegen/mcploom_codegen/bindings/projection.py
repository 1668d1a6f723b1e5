"""Compares the merged types with one revision's, and writes the steps that turn the one into the other.

A step is Python source that calls the parts in the generated `_steps.py`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from mcploom_codegen.models import Model
from mcploom_codegen.models.derive import INPUT_REQUIRED
from mcploom_codegen.models.overlays import ProjectionRules
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.names import snake_case, unique
from mcploom_codegen.pipeline.render import literal
from mcploom_codegen.pipeline.shapes import Schema, is_any, is_object, name_of, ref

from .merge import Merged, closest, has_default

KEEP = "keep"
_BRIDGED_TO = {"as_text": "TextContent", "as_legacy_enum": "LegacyTitledEnumSchema"}
_IMPORTED = (
    "bounded bridges by_fields by_kind by_tag chain each keep later new_id only refuse result shape "
    "values whole"
)


@dataclass
class Projection:
    steps: dict[str, str] = field(default_factory=dict)
    """By variable, each after those that it uses."""
    params: dict[str, str] = field(default_factory=dict)
    results: dict[str, str] = field(default_factory=dict)
    unknown_result: str = KEEP
    gaps: set[tuple[str, str]] = field(default_factory=set)
    """Subjects of which some values cannot be sent, with the reason."""
    dropped: set[str] = field(default_factory=set)
    """The fields that are left out."""


def project(merged: Merged, revision: Model, rules: ProjectionRules) -> Projection:
    return _Projector(merged, revision, rules).run()


def warnings_of(
    projections: Mapping[str, Projection], rules: ProjectionRules, reviewed: list[str]
) -> list[str]:
    """What cannot be bridged, except as overlays acknowledge. `projections` is by revision, oldest first."""
    gaps: dict[tuple[str, str], list[str]] = {}
    for name, projection in projections.items():
        for subject, reason in sorted(projection.gaps):
            if reason not in rules.known_gaps.get(subject, ()):
                gaps.setdefault((subject, reason), []).append(name)
    warnings = [
        f"{subject} {reason} in {', '.join(names)}, so some messages will raise ProjectionError there"
        for (subject, reason), names in gaps.items()
    ]
    for before, name in pairwise(projections):
        # A field that went away may have been renamed, which only a person can tell.
        removed = sorted(projections[name].dropped - projections[before].dropped)
        if removed and name not in reviewed:
            warnings.append(
                f"{name} no longer has {', '.join(removed)}, which is left out when sent; "
                "an overlay's `essential` makes that an error"
            )
    return warnings


class _Projector:
    def __init__(self, merged: Merged, revision: Model, rules: ProjectionRules) -> None:
        self.merged = merged
        self.ours = merged.types
        self.theirs = revision.types
        self.revision = revision
        self.rules = rules
        self.projection = Projection()
        self.known: dict[tuple[str, str], str] = {}
        self.variables = set(_IMPORTED.split())

    def run(self) -> Projection:
        projection = self.projection
        base = self.theirs.get("Result", {})
        typed = "resultType" in base.get("properties", {})
        others = KEEP if typed else ""
        if "resultType" in base.get("required", ()):
            projection.unknown_result = _call(
                "shape", literal("Result"), fill=literal({"resultType": "complete"})
            )
        for name, method in self.revision.methods.items():
            ours = self.merged.methods[name]
            if (step := self.step(ref(ours.params), ref(method.params), ours.params)) != KEEP:
                projection.params[name] = step
            if ours.result and method.result:
                # Where the schema does not say what a result holds, none of its own fields is dropped.
                known = "Result" if "result" in method.assumed and "Result" in self.ours else ours.result
                steps = [self.step(ref(known), ref(method.result), known)]
                if method.needs_input:
                    steps.append(self.step(ref(INPUT_REQUIRED), ref(INPUT_REQUIRED), INPUT_REQUIRED))
                is_plain = "resultType" not in self.ours.get("Result", {}).get("properties", {})
                projection.results[name] = steps[0] if is_plain else _call("result", *steps, others=others)
        return projection

    def gap(self, subject: str, reason: str) -> None:
        self.projection.gaps.add((subject, reason))

    def refuse(self, subject: str, what: str) -> str:
        self.gap(subject, f"takes no {what}")
        return _call("refuse", literal(f"it takes no {what} for {subject}"))

    def step(self, ours: Schema, theirs: Schema, subject: str) -> str:
        sources = shapes.alternatives(ours, self.ours)
        targets = shapes.alternatives(theirs, self.theirs)
        if any(map(is_any, targets)):
            return KEEP
        name = name_of(ours)
        if name and not is_object(self.ours[name]) and any(shapes.references(self.ours[name])):
            return self.named(name, literal(targets), lambda: self.union(sources, targets, subject))
        return self.union(sources, targets, subject)

    def named(self, name: str, target: str, write: Callable[[], str]) -> str:
        """A step in a variable of its own, written once."""
        if (name, target) not in self.known:
            variable = snake_case(name)
            variable = unique(f"{variable}_step" if variable in self.variables else variable, self.variables)
            self.variables.add(variable)
            self.known[name, target] = f"later(lambda: {variable})"
            step = write()
            is_used = any(f"lambda: {variable})" in each for each in (step, *self.projection.steps.values()))
            same = next((other for other, each in self.projection.steps.items() if each == step), step)
            if same.isidentifier() and not is_used:
                self.variables.remove(variable)
                variable = same
            else:
                self.projection.steps[variable] = step
            self.known[name, target] = variable
        return self.known[name, target]

    def union(self, sources: list[Schema], targets: list[Schema], subject: str) -> str:
        if any(map(is_any, sources)):
            sources = [_anything(kind) for kind in shapes.KINDS]
        steps: dict[str, str] = {}
        objects = [name for source in sources if (name := name_of(source))]
        for source in sources:
            if "type" in source:
                steps.setdefault(source["type"], self.plain(source, targets, subject))
        if objects:
            steps["object"] = self.objects(objects, targets, subject)
        if "number" in steps:
            steps.setdefault("integer", steps["number"])
        if len(set(steps.values())) <= 1:
            return next(iter(steps.values()), KEEP)
        return _call("by_kind", **{kind: step for kind, step in steps.items() if step != KEEP})

    def plain(self, source: Schema, targets: list[Schema], subject: str) -> str:
        kind = source["type"]
        kinds = ("number", "integer") if kind in ("number", "integer") else (kind,)
        target = next((each for kind in kinds for each in targets if each.get("type") == kind), None)
        if target is None:
            objects = [name for each in targets if (name := name_of(each))]
            if kind != "object" or not objects:
                return self.refuse(subject, kind)
            return self.free_map(subject, objects[0]) if len(objects) == 1 else KEEP
        steps = []
        for key, part in (("items", "each"), ("additionalProperties", "values")):
            if key in source and (inner := self.step(source[key], target[key], subject)) != KEEP:
                steps.append(_call(part, inner))
        checks = []
        allowed, possible = shapes.values_of(target), shapes.values_of(source)
        if allowed and not (possible and all(value in allowed for value in possible)):
            checks.append(_call("only", literal(subject), literal(tuple(allowed))))
        if limits := {
            key: target[key] for key in shapes.BOUNDS if target.get(key, source.get(key)) != source.get(key)
        }:
            checks.append(_call("bounded", literal(subject), literal(limits)))
        if kind == "number" and target["type"] == "integer":
            checks.append(_call("whole", literal(subject)))
        if checks:
            self.gap(subject, "takes fewer values")
        return _chain([*checks, *steps])

    def free_map(self, subject: str, target: str) -> str:
        """A plain dict, where the revision has an object."""
        schema = self.theirs[target]
        fills, needed = self.missing(subject, {}, [], schema)
        return (
            _call("shape", literal(subject), fill=_mapping(fills), require=_tuple(needed))
            if fills or needed
            else KEEP
        )

    def objects(self, names: list[str], targets: list[Schema], subject: str) -> str:
        steps = {name: self.member(name, targets, subject) for name in names}
        if len(set(steps.values())) == 1:
            return steps[names[0]]
        if tag := shapes.tag_of([self.ours[name] for name in names]):
            tagged = {
                self.ours[name]["properties"][tag]["const"]: step
                for name, step in steps.items()
                if step != KEEP
            }
            return _call("by_tag", literal(tag), _mapping(tagged))
        return _call("by_fields", *(self.option(name, step) for name, step in steps.items()))

    def option(self, name: str, step: str) -> str:
        fields, required = self.ours[name]["properties"], self.ours[name]["required"]
        required = [key for key in required if "fallback" not in fields[key]]
        allowed = {
            key: literal(tuple(values)) for key, each in fields.items() if (values := shapes.values_of(each))
        }
        optional = [key for key in fields if key not in required]
        return _call(
            "Option", step, required=_tuple(required), optional=_tuple(optional), allowed=_mapping(allowed)
        )

    def member(self, name: str, targets: list[Schema], subject: str) -> str:
        if target := self.counterpart(name, targets):
            return self.named(name, target, lambda: self.shape(name, target))
        if any(each.get("type") == "object" for each in targets):
            return KEEP
        bridge = self.rules.bridges.get(name, "")
        stand_in = _BRIDGED_TO.get(bridge, "")
        if is_object(self.ours.get(stand_in, {})) and self.counterpart(stand_in, targets):
            return _chain([f"bridges.{bridge}", self.member(stand_in, targets, subject)])
        return self.refuse(subject, name)

    def counterpart(self, name: str, targets: list[Schema]) -> str | None:
        candidates = [each for target in targets if (each := name_of(target))]
        pairs = self.merged.pairs[self.revision.name]
        paired = next((each for each in candidates if (name, each) in pairs), None)
        return paired or closest(self.ours[name], candidates, self.theirs)

    def shape(self, name: str, target: str) -> str:
        ours, theirs = self.ours[name]["properties"], self.theirs[target]["properties"]
        absent = [key for key in ours if key not in theirs and f"{name}.{key}" not in self.rules.kept]
        essential = [key for key in absent if f"{name}.{key}" in self.rules.essential]
        self.projection.dropped.update(f"{name}.{key}" for key in absent if key not in essential)
        hooks = {
            key: f"bridges.{hook}"
            for key in absent
            if (hook := self.rules.before_dropping.get(f"{name}.{key}"))
        }
        fills, needed = self.missing(name, ours, self.ours[name]["required"], self.theirs[target])
        within = {key: self.field(f"{name}.{key}", ours[key], theirs[key]) for key in ours if key in theirs}
        arguments = {
            "drop": _tuple(key for key in absent if key not in essential),
            "essential": _tuple(essential),
            "before_dropping": _mapping(hooks),
            "fill": _mapping(fills),
            "require": _tuple(needed),
            "within": _mapping({key: step for key, step in within.items() if step != KEEP}),
        }
        return _call("shape", literal(name), **arguments) if any(arguments.values()) else KEEP

    def field(self, subject: str, ours: Schema, theirs: Schema) -> str:
        bridge = self.rules.bridges.get(subject)
        if subject.endswith(".resultType"):  # `result` has already gone by it.
            return KEEP
        target = shapes.resolve(theirs, self.theirs)
        if bridge is None or target.get("type") != "object":
            return self.step(ours, theirs, subject)
        # A field's bridge makes an object of a certain form, which one that requires nothing has no need of.
        return KEEP if target.get("required") == [] else f"bridges.{bridge}"

    def missing(
        self, name: str, ours: Mapping[str, Schema], present: list[str], target: Schema
    ) -> tuple[dict[str, str], list[str]]:
        """For what the revision requires and a merged value may lack: the values to fill in, and the rest."""
        fills, needed = {}, []
        for key in target["required"]:
            theirs = target["properties"][key]
            if key in present and "fallback" not in ours[key]:
                continue
            if value := self.filler(f"{name}.{key}", ours.get(key, {}), theirs):
                fills[key] = value
            else:
                needed.append(key)
                self.gap(f"{name}.{key}" if ours else name, "is required" if ours else f"requires {key}")
        return fills, needed

    def filler(self, subject: str, ours: Schema, theirs: Schema) -> str | None:
        if subject in self.rules.fills:
            value = self.rules.fills[subject]
            return (
                "new_id"
                if value == "{unique}"
                else literal(self.revision.name if value == "{revision}" else value)
            )
        if has_default(theirs):
            return literal(theirs.get("const", theirs.get("fallback")))
        # Metadata starts empty, and its own step then fills it in or says what it lacks.
        return "{}" if subject.endswith("._meta") else None


def _anything(kind: str) -> Schema:
    return {"type": kind} | {"array": {"items": {}}, "object": {"additionalProperties": {}}}.get(kind, {})


def _call(function: str, /, *arguments: str, **keywords: str) -> str:
    named = (f"{keyword}={value}" for keyword, value in keywords.items() if value)
    return f"{function}({', '.join((*arguments, *named))})"


def _chain(steps: Iterable[str]) -> str:
    first, *rest = [step for step in steps if step != KEEP] or [KEEP]
    return _call("chain", first, _chain(rest)) if rest else first


def _tuple(keys: Iterable[str]) -> str:
    keys = list(keys)
    return literal(keys) if keys else ""


def _mapping(entries: Mapping[str, str]) -> str:
    return (
        "{" + ", ".join(f"{literal(key)}: {value}" for key, value in entries.items()) + "}" if entries else ""
    )
