"""One set of types for all revisions: the newest, widened until it holds what any older one can say.

Types are paired by their place in a message, not by name: names get lifted, changed and reused.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mcploom_codegen.models import Method, Model
from mcploom_codegen.models.derive import MESSAGE_UNIONS
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.names import unique
from mcploom_codegen.pipeline.shapes import Schema, Types, is_any, is_object, name_of, ref


@dataclass
class Merged:
    types: dict[str, Schema]
    methods: dict[str, Method]
    pairs: dict[str, set[tuple[str, str]]] = field(default_factory=dict)
    """By revision: each merged type, with a type of that revision which it stands for."""


def merge(revisions: Sequence[Model]) -> Merged:
    *older, newest = revisions
    merged = Merged(copy.deepcopy(newest.types), copy.deepcopy(newest.methods))
    merged.pairs[newest.name] = {(name, name) for name in newest.types}
    for model in reversed(older):
        merged.pairs[model.name] = _Absorber(merged, model).run()
    merged.methods = dict(sorted(merged.methods.items()))
    for method in merged.methods.values():
        # The runtime fills in a request's metadata, so that no program has to.
        for name in shapes.objects_in(ref(method.params), merged.types):
            schema = merged.types[name]
            schema["required"] = [key for key in schema["required"] if key != "_meta"]
    return merged


def conflicts(first: Schema, second: Schema) -> bool:
    """Whether a tag rules out that two objects are the same thing."""
    for key in first["properties"].keys() & second["properties"].keys():
        ours, theirs = (shapes.values_of(each["properties"][key]) for each in (first, second))
        if ours and theirs and not any(value in theirs for value in ours):
            return True
    return False


def closest(schema: Schema, candidates: Sequence[str], types: Types) -> str | None:
    """The object that is most like `schema`, among those where each has the fields that the other needs."""
    fields = schema["properties"].keys()

    def fits(other: Schema) -> bool:
        has_needed = _needed(schema) <= other["properties"].keys() and _needed(other) <= fields
        return has_needed and not conflicts(schema, other)

    fitting = [name for name in candidates if fits(types[name])]
    return max(fitting, key=lambda name: len(fields & types[name]["properties"].keys()), default=None)


def has_default(field: Schema) -> bool:
    return "const" in field or "fallback" in field


def _needed(schema: Schema) -> set[str]:
    return {key for key in schema["required"] if "fallback" not in schema["properties"][key]}


class _Absorber:
    """Takes one older revision into the merged types."""

    def __init__(self, merged: Merged, old: Model) -> None:
        self.merged = merged
        self.types = merged.types
        self.old = old
        self.pairs: set[tuple[str, str]] = set()
        self.new_names: dict[str, str] = {}
        self.added: set[str] = set()

    def run(self) -> set[tuple[str, str]]:
        methods = self.merged.methods
        # Shared methods come first, so that what only this revision has can use the pairs that they make.
        shared = [(methods[name], old) for name, old in self.old.methods.items() if name in methods]
        for method, old in shared:
            method.senders = sorted({*method.senders, *old.senders})
            method.params = self.widen_named(method.params, old.params)
            if "result" in method.assumed and old.result and "result" not in old.assumed:
                method.result, method.assumed = self.adopt(old.result), []
                self.may_be_empty(method.result)
            elif method.result and old.result:
                method.result = self.widen_named(method.result, old.result)
        for method, old in shared:
            self.widen_named(method.definition, old.definition)
        for name, old in self.old.methods.items():
            if name not in methods:
                result = old.result and self.adopt(old.result)
                definition, params = self.adopt(old.definition), self.adopt(old.params)
                methods[name] = replace(old, definition=definition, params=params, result=result)
        for name in sorted(self.old.types.keys() - {*self.old.inline, *self.new_names}):
            if name in MESSAGE_UNIONS:
                self.adopt(name)
            elif name in self.types:
                self.pairs.add((name, name))
            elif not (name.startswith("JSONRPC") or name.endswith("_")):  # Older envelopes only confuse.
                self.adopt(name)
        return self.pairs

    def may_be_empty(self, name: str) -> None:
        for each in shapes.objects_in(ref(name), self.types):
            schema = self.types[each]
            schema["required"] = [key for key in schema["required"] if has_default(schema["properties"][key])]

    def widen_named(self, name: str, old_name: str) -> str:
        widened = self.widen(ref(name), ref(old_name))
        if name_of(widened) is None:
            name = unique(f"Any{name}", self.types)
            self.types[name] = widened
        return name_of(widened) or name

    def adopt(self, name: str) -> str:
        """The merged name of an old type that has no counterpart where it is used."""
        schema, namesake = self.old.types[name], self.types.get(name)
        if name in self.new_names and (namesake is None or name in self.added):
            return self.new_names[name]
        if namesake is not None and is_object(schema) == is_object(namesake):
            if not is_object(schema):
                self.widen(ref(name), ref(name))
                return name
            if not conflicts(schema, namesake):
                self.unify(name, name)
                return name
        new_name = self.new_names[name] = name if namesake is None else unique(f"Older{name}", self.types)
        self.pairs.add((new_name, name))
        self.added.add(name)
        self.types[new_name] = (
            {"type": "object", "properties": {}, "required": []} if is_object(schema) else {}
        )
        self.types[new_name] = self.adopted(schema)
        return new_name

    def adopted(self, schema: Schema) -> Schema:
        return copy.deepcopy(shapes.rename(schema, self.adopt))

    def unify(self, name: str, old_name: str) -> None:
        if (name, old_name) in self.pairs:
            return
        self.pairs.add((name, old_name))
        self.new_names.setdefault(old_name, name)
        schema, old = self.types[name], self.old.types[old_name]
        fields = schema["properties"]
        # What an older peer may leave out is optional, unless there is a value to stand in for it.
        schema["required"] = [
            key
            for key in schema["required"]
            if key in old["required"] or (has_default(fields[key]) and key not in old["properties"])
        ]
        for key, old_field in old["properties"].items():
            if key not in fields:
                fields[key] = self.adopted(old_field)
            elif key != "_meta" or shapes.objects_in(fields[key], self.types):
                kept = {note: fields[key][note] for note in ("default", "fallback") if note in fields[key]}
                fields[key] = self.widen(fields[key], old_field) | kept

    def widen(self, schema: Schema, old: Schema) -> Schema:
        name, old_name = name_of(schema), name_of(old)
        if name and name == old_name and not is_object(self.types[name]):
            if (name, name) not in self.pairs:
                self.pairs.add((name, name))
                self.new_names.setdefault(name, name)
                self.types[name] = self.widen_members(self.types[name], old)
            return schema
        return self.widen_members(schema, old)

    def widen_members(self, schema: Schema, old: Schema) -> Schema:
        before = shapes.alternatives(schema, self.types)
        theirs = shapes.alternatives(old, self.old.types)
        if any(map(is_any, before)):
            return schema
        members = list(before)
        for member in theirs:
            if is_any(member):
                return {}
            if name := name_of(member):
                self.add_object(members, name, shapes.objects_in(old, self.old.types))
            elif "not" not in member:
                self.add_plain(members, member)
        return schema if members == before else shapes.union(members)

    def add_object(self, members: list[Schema], name: str, siblings: list[str]) -> None:
        schema = self.old.types[name]
        ours = [each for member in members if (each := name_of(member))]
        free = [each for each in ours if each not in siblings and not conflicts(schema, self.types[each])]
        match: str | None
        if name in ours and not conflicts(schema, self.types[name]):
            match = name
        elif self.new_names.get(name) in ours:
            match = self.new_names[name]
        elif len(ours) == len(siblings) == len(free) == 1:
            match = free[0]
        else:
            match = None if is_object(self.types.get(name, {})) else closest(schema, free, self.types)
        if match:
            self.unify(match, name)
            return
        adopted = self.adopt(name)
        if shapes.OPEN_MAP in members and len(members) == 1:
            # The object says all that the free map did, and keeps its fields typed.
            members.clear()
            self.may_be_empty(adopted)
        members.append(ref(adopted))

    def add_plain(self, members: list[Schema], old: Schema) -> None:
        kinds = ("number", "integer") if old["type"] in ("number", "integer") else (old["type"],)
        index = next(
            (i for kind in kinds for i, each in enumerate(members) if each.get("type") == kind), None
        )
        objects = [name for member in members if (name := name_of(member))]
        if index is not None:
            members[index] = self.loosest(members[index], old)
        elif old["type"] == "object" and len(objects) == 1:
            self.may_be_empty(objects[0])
        else:
            members.append(self.adopted(old))

    def loosest(self, schema: Schema, old: Schema) -> Schema:
        wider = dict(schema)
        if old["type"] == "number":
            wider["type"] = "number"
        for key in schema.keys() & set(shapes.BOUNDS):
            if key in old:
                wider[key] = (min if key in shapes.LOWER_BOUNDS else max)(schema[key], old[key])
            else:
                del wider[key]
        for key in ("items", "additionalProperties"):
            if key in schema:
                wider[key] = self.widen(schema[key], old[key])
        if ours := shapes.values_of(schema):
            wider = shapes.without(wider, "const", "enum")
            if theirs := shapes.values_of(old):
                wider |= shapes.one_of_values(wider["type"], [*ours, *theirs])
        return wider
