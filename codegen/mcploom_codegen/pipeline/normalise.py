"""From any JSON Schema to named types in the normal form of `shapes`."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from mcploom_codegen.errors import InputError
from mcploom_codegen.references import Place, References

from . import shapes
from .names import RESERVED_CLASSES, pascal_case, unique
from .shapes import NEVER, Schema, is_any, is_object, name_of, ref, union, without

MAX_UNION = 256
"""Python nests `A | B | C`, and an `allOf` multiplies unions. Past this many members, the type is any."""

_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
_NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_KEYWORDS = {
    "object": ("properties", "required", "additionalProperties", "patternProperties"),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": _NUMERIC,
    "integer": _NUMERIC,
    "boolean": (),
    "null": (),
}
_NOTES = ("description", "default", "deprecated")
_EXPECTED: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("properties", "patternProperties"), dict),
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf", "prefixItems"), list),
    **dict.fromkeys(("$ref", "description", "pattern", "format"), str),
    **dict.fromkeys(shapes.BOUNDS, (int, float)),
    "type": (str, list),
}


class Normaliser:
    """Collects the types of one or many documents under one set of class names.

    Only the keywords that describe a type are read, and no reference leaves its document. What cannot be
    understood becomes any, with a warning; with `strict`, it is an InputError.
    """

    def __init__(self, *, strict: bool = False, titles: bool = False, reserved: Iterable[str] = ()) -> None:
        self.types: dict[str, Schema] = {}
        self.inline: set[str] = set()
        """The types that had no name in their document."""
        self.descriptions: dict[str, str] = {}
        """By subject: `Type` or `Type.key`."""
        self.deprecated: set[str] = set()
        self.warnings: list[str] = []
        self.keeps_titles = titles
        """Whether an object keeps its `title`."""
        self._strict = strict
        self._taken = {*RESERVED_CLASSES, *reserved}
        self._known: dict[str, str] = {}

    def add(self, document: Any, name: str) -> Schema:
        """The type of a whole document. An object at its root is named `name`, if that is free."""
        reader = _Reader(self, document, name)
        schema = reader.simplify({"$ref": "#"}, name)
        reader.finish()
        root = name_of(schema)
        if root and not is_object(self.types[root]) and not reader.refers_to_root:
            return self.types.pop(root)
        return schema

    def add_definitions(self, document: Any, section: str) -> None:
        """Every definition under `section`, under its own name."""
        reader = _Reader(self, document, None)
        # Short names first, so that an inline object which many types repeat is named after their base.
        for key in sorted(document[section], key=lambda key: (len(key), key)):
            reader.name_for((section, key))
        reader.finish()

    def claim(self, name: str) -> str:
        name = unique(name, self._taken)
        self._taken.add(name)
        return name

    def named(self, name: str, fingerprint: str) -> tuple[str, bool]:
        """The class name for a definition, and whether another document has not already given it."""
        is_new = fingerprint not in self._known
        if is_new:
            self._known[fingerprint] = self.claim(name)
        return self._known[fingerprint], is_new

    def problem(self, where: str, text: str) -> Schema:
        if self._strict:
            raise InputError(f"{where}: {text}")
        self.warn(where, text)
        return {}

    def warn(self, where: str, text: str) -> None:
        if (warning := f"{where}: {text}") not in self.warnings:
            self.warnings.append(warning)


class _Reader:
    """Simplifies the definitions of one document, then hands them to a `_Lifter`."""

    def __init__(self, owner: Normaliser, document: Any, root_name: str | None) -> None:
        self.owner = owner
        self.references = References(document)
        self.root_name = root_name
        self.refers_to_root = False
        self.names: dict[Place, str] = {}
        self.raw: dict[str, Any] = {}
        self.new: list[str] = []
        self.simplified: dict[str, Schema] = {}
        self.in_progress: set[str] = set()

    def finish(self) -> None:
        for name in self.new:  # Grows while it is read.
            self.definition(name)
        _Lifter(self.owner, {name: self.simplified[name] for name in self.new}).run()

    def name_for(self, path: Place) -> str:
        if path not in self.names:
            raw = self.references.at(path)
            if path:
                wanted = pascal_case(path[-1], "Type")
                name, is_new = self.owner.named(wanted, json.dumps([path[-1], self.closure(raw)]))
            else:
                name, is_new = self.owner.claim(self.root_name or "Root"), True
            self.names[path], self.raw[name] = name, raw
            if is_new:
                self.new.append(name)
        elif not path:
            self.refers_to_root = True
        return self.names[path]

    def closure(self, raw: Any) -> list[Any]:
        """A definition with all that it refers to: two documents mean the same if these are equal."""
        found, seen = [raw], set()
        for node in found if self.root_name else ():
            for path in self.references.places_in(node):
                if path not in seen:
                    seen.add(path)
                    found.append(self.references.at(path))
        return found

    def definition(self, name: str) -> Schema:
        if name in self.in_progress:
            return self.owner.problem(name, "it is defined in terms of itself alone")
        if name not in self.simplified:
            self.in_progress.add(name)
            schema = self.simplify(self.raw[name], name)
            self.simplified[name] = self.without_loop(schema, name)
            self.in_progress.remove(name)
        return self.simplified[name]

    def without_loop(self, schema: Schema, name: str) -> Schema:
        """A type that is, or is a union with, itself describes no value."""
        for member in schema.get("anyOf", [schema]):
            if (target := name_of(member)) and target in self.in_progress:
                return self.owner.problem(name, "it is defined in terms of itself alone")
            if target:
                self.definition(target)
        return schema

    def simplify(self, raw: Any, where: str) -> Schema:
        if isinstance(raw, bool):
            return {} if raw else NEVER
        if not isinstance(raw, dict):
            return self.owner.problem(where, f"expected a schema, found {json.dumps(raw)[:40]}")
        place = self.references.place(raw)
        raw = {key: value for key, value in raw.items() if self.well_formed(key, value, where)}
        parts = [self.simplify(part, where) for part in raw.get("allOf", ())]
        if "$ref" in raw:
            parts.append(self.reference(raw["$ref"], place, where))
        for branches in filter(None, (raw.get("anyOf"), raw.get("oneOf"))):
            if not _only_requires(branches):
                parts.append(union(without(self.simplify(each, where), *_NOTES) for each in branches))
        schema = self.own_type(raw, where)
        for part in parts:
            schema = self.intersect(schema, without(part, *_NOTES), where)
        if len(schema.get("anyOf", ())) > MAX_UNION:
            schema = self.owner.problem(where, f"a union has more than {MAX_UNION} alternatives")
        if raw.get("nullable") is True:
            schema = union([schema, {"type": "null"}])
        return schema | {key: raw[key] for key in _NOTES if key in raw}

    def well_formed(self, key: str, value: Any, where: str) -> bool:
        if key not in _EXPECTED:
            return True
        fits = isinstance(value, _EXPECTED[key]) and not isinstance(value, bool)
        if fits and key in shapes.BOUNDS:
            fits = abs(value) < math.inf and (key in _NUMERIC or (value >= 0 and value == int(value)))
        if fits:
            return True
        self.owner.problem(where, f"{key} cannot be {json.dumps(value)[:40]}")
        return False

    def reference(self, pointer: str, path: Place | None, where: str) -> Schema:
        if path is None:
            return self.owner.problem(where, f"the remote $ref {pointer!r} is never followed")
        if self.references.at(path) is None:
            return self.owner.problem(where, f"the $ref {pointer!r} is dangling: it points to nothing")
        return ref(self.name_for(path))

    def own_type(self, raw: Schema, where: str) -> Schema:
        values = shapes.values_of(raw)
        if values == []:
            self.owner.warn(where, "an empty enum allows no value, so its type is any")
        elif values and all(type(value) in _KINDS for value in values):
            present = dict.fromkeys(map(type, values))
            return union(_constants([each for each in values if type(each) is kind]) for kind in present)
        kinds = raw.get("type") or [
            kind for kind in ("object", "array") if not raw.keys().isdisjoint(_KEYWORDS[kind])
        ]
        kinds = [kinds] if isinstance(kinds, str) else kinds
        return union(self.typed(raw, kind, where) for kind in kinds) if kinds else {}

    def typed(self, raw: Schema, kind: Any, where: str) -> Schema:
        if not isinstance(kind, str) or kind not in _KEYWORDS:
            return self.owner.problem(where, f"{kind!r} is not a JSON type")
        if kind == "object":
            return self.object_type(raw, where)
        schema = {"type": kind} | {key: raw[key] for key in _KEYWORDS[kind] if key in raw}
        if kind == "array":
            items = schema.pop("prefixItems", [])
            rest = raw.get("items", not items)
            items = [*items, *rest] if isinstance(rest, list) else [*items, rest]
            schema["items"] = union(without(self.simplify(item, where), *_NOTES) for item in items)
        return schema

    def object_type(self, raw: Schema, where: str) -> Schema:
        required = list(dict.fromkeys(key for key in raw.get("required", ()) if isinstance(key, str)))
        declared = raw.get("properties", {})
        fields = {key: self.field_type(field, f"{where}.{key}") for key, field in declared.items()}
        patterns = raw.get("patternProperties", {}).values()
        others = [*patterns, raw.get("additionalProperties", not patterns)]
        rest = union(without(self.simplify(other, where), *_NOTES) for other in others)
        if "not" not in rest:
            fields |= self.conditional_fields(raw, declared, rest, where)
        schema = _object(fields | {key: rest for key in required if key not in fields}, required, rest)
        if self.owner.keeps_titles and is_object(schema) and isinstance(raw.get("title"), str):
            schema["title"] = raw["title"]
        return schema

    def conditional_fields(
        self, raw: Schema, declared: Schema, rest: Schema, where: str
    ) -> dict[str, Schema]:
        """Those that only a condition or a choice of required fields names: callers need these too."""
        versions: dict[str, list[Schema]] = {}
        for branch in _conditional_branches(raw):
            properties, required = branch.get("properties"), branch.get("required")
            for key, field in properties.items() if isinstance(properties, dict) else ():
                if key not in declared:
                    versions.setdefault(key, []).append(self.simplify(field, f"{where}.{key}"))
            for key in required if isinstance(required, list) else ():
                if isinstance(key, str) and key not in declared:
                    versions.setdefault(key, [])
        return {key: _one_field(found) if found else rest for key, found in versions.items()}

    def field_type(self, raw: Any, where: str) -> Schema:
        warned = len(self.owner.warnings)
        schema = self.simplify(raw, where)
        if len(self.owner.warnings) == warned and "not" in schema:
            self.owner.warn(where, "its schema allows no value, so its type is any")
        elif len(self.owner.warnings) == warned and is_any(schema):
            self.owner.warn(where, "its schema allows values of every kind, so its type is any")
        return schema

    def intersect(self, first: Schema, second: Schema, where: str) -> Schema:
        notes = {key: each[key] for each in (first, second) for key in _NOTES if key in each}
        first, second = without(first, *_NOTES), without(second, *_NOTES)
        if is_any(first) or first == second:
            return second | notes
        if is_any(second):
            return first | notes
        left, right = self.expand(first), self.expand(second)
        if len(left) * len(right) > MAX_UNION:
            return self.owner.problem(where, f"allOf gives more than {MAX_UNION} alternatives")
        both = [self.intersect_plain(a, b, where) for a in left for b in right]
        # Keep a name where the other side only repeats what it says.
        kept = [given for given, members in ((first, left), (second, right)) if both == members]
        return (kept[0] if kept else union(both)) | notes

    def expand(self, schema: Schema) -> list[Schema]:
        if name := name_of(schema):
            return self.expand(self.definition(name))
        if "anyOf" in schema:
            return [each for member in schema["anyOf"] for each in self.expand(member)]
        return [without(schema, *_NOTES)]

    def intersect_plain(self, first: Schema, second: Schema, where: str) -> Schema:
        if is_any(first) or is_any(second):
            return first | second
        kinds = {first.get("type"), second.get("type")}
        kind = "integer" if kinds == {"integer", "number"} else first.get("type")
        if kind is None or (len(kinds) > 1 and kinds != {"integer", "number"}):
            return NEVER
        if kind == "object":
            fields = dict(first.get("properties", {}))
            for key, field in second.get("properties", {}).items():
                fields[key] = self.intersect(fields.get(key, {}), field, f"{where}.{key}")
            required = [*dict.fromkeys(first.get("required", []) + second.get("required", []))]
            rest = (each.get("additionalProperties", {}) for each in (first, second))
            return _object(fields, required, self.intersect(next(rest), next(rest), where))
        allowed = [values for each in (first, second) if (values := shapes.values_of(each))]
        if allowed:
            return shapes.one_of_values(kind, (value for value in allowed[0] if value in allowed[-1]))
        schema = first | second | {"type": kind}
        for key in first.keys() & second.keys() & set(shapes.BOUNDS):
            schema[key] = (max if key in shapes.LOWER_BOUNDS else min)(first[key], second[key])
        if kind == "array":
            schema["items"] = self.intersect(first["items"], second["items"], where)
        return schema


class _Lifter:
    """Names every inline object after its place, and moves notes out of the schemas."""

    def __init__(self, owner: Normaliser, definitions: dict[str, Schema]) -> None:
        self.owner = owner
        self.definitions = definitions
        self.by_shape = {_shape(schema): name for name, schema in reversed(definitions.items())}
        self.shared: dict[tuple[str, str], str] = {}

    def run(self) -> None:
        for name, schema in self.definitions.items():
            self.define(name, schema)

    def define(self, name: str, schema: Schema) -> None:
        schema = self.noted(schema, name)
        if not is_object(schema):
            self.owner.types[name] = self.lift(schema, name, "")
            return
        self.owner.types[name] = lifted = dict(schema)
        lifted["properties"] = {
            key: self.lift(self.noted(field, f"{name}.{key}"), _child_name(name, key), key)
            for key, field in schema["properties"].items()
        }
        if "additionalProperties" in schema:
            lifted["additionalProperties"] = self.lift(schema["additionalProperties"], f"{name}Value", "")

    def noted(self, schema: Schema, subject: str) -> Schema:
        if schema.get("description", "").strip():
            self.owner.descriptions[subject] = schema["description"].strip()
        if schema.get("deprecated") is True:
            self.owner.deprecated.add(subject)
        return without(schema, "description", "deprecated")

    def lift(self, schema: Schema, name: str, key: str) -> Schema:
        if is_object(schema):
            return ref(self.lift_object(without(schema, "default"), name, key))
        if "anyOf" in schema:
            objects = [member for member in schema["anyOf"] if is_object(member)]
            return schema | {"anyOf": [self.lift_member(m, objects, name, key) for m in schema["anyOf"]]}
        suffix = "Item" if "items" in schema else "Value"
        return shapes.map_children(schema, lambda child: self.lift(child, name + suffix, key))

    def lift_member(self, member: Schema, objects: list[Schema], name: str, key: str) -> Schema:
        if is_object(member) and (twin := self.by_shape.get(_shape(member))) not in (None, name):
            return ref(str(twin))
        if is_object(member) and len(objects) > 1:
            name += distinction(member, [other for other in objects if other is not member])
        return self.lift(member, name, key)

    def lift_object(self, schema: Schema, name: str, key: str) -> str:
        shape = _shape(schema)
        if name in self.definitions and _shape(self.definitions[name]) == shape:
            return name
        # Equal objects under one key are one class, except each message's own params.
        place = (name if key in ("", "params") else key, shape)
        if place not in self.shared:
            self.shared[place] = self.owner.claim(f"{name}Object" if name in self.definitions else name)
            self.owner.inline.add(self.shared[place])
            self.define(self.shared[place], schema)
        return self.shared[place]


def _only_requires(branches: list[Any]) -> bool:
    """Branches that only say which fields are required add no alternatives to a type."""
    return all(isinstance(branch, dict) and branch.keys() == {"required"} for branch in branches)


def _conditional_branches(raw: Schema) -> Iterator[Schema]:
    """The schemas that hold for an object only under some condition."""
    branches = [raw.get("then"), raw.get("else")]
    for key in ("dependentSchemas", "dependencies"):
        branches += raw[key].values() if isinstance(raw.get(key), dict) else ()
    for key in ("anyOf", "oneOf"):
        branches += raw[key] if isinstance(raw.get(key), list) and _only_requires(raw[key]) else ()
    for branch in branches:
        if isinstance(branch, dict):
            yield branch
            yield from _conditional_branches(branch)
    for part in raw["allOf"] if isinstance(raw.get("allOf"), list) else ():
        yield from _conditional_branches(part) if isinstance(part, dict) else ()


def _one_field(versions: list[Schema]) -> Schema:
    return versions[0] if len(versions) == 1 else union(without(each, *_NOTES) for each in versions)


def _constants(values: list[Any]) -> Schema:
    """For values of one kind."""
    kind = _KINDS[type(values[0])]
    return {"type": kind} if kind == "null" else shapes.one_of_values(kind, values)


def _object(fields: dict[str, Schema], required: list[str], rest: Schema) -> Schema:
    if not fields:
        return {"type": "object", "additionalProperties": rest}
    schema = {"type": "object", "properties": fields, "required": sorted(required)}
    return schema if is_any(rest) else schema | {"additionalProperties": rest}


def _shape(schema: Schema) -> str:
    def bare(node: Schema) -> Schema:
        return shapes.map_children(without(node, "description"), bare)

    return json.dumps(bare(schema), sort_keys=True)


def _child_name(parent: str, key: str) -> str:
    word = pascal_case(key) or "Field"
    return parent + ("Object" if parent.endswith(word) else word)


def distinction(member: Schema, others: list[Schema]) -> str:
    """A word for what sets one object of a union apart: a tag's value, else a field of its own."""
    for key, value in shapes.constants_of(member).items():
        if all(shapes.constants_of(other).get(key) != value for other in others):
            return pascal_case(str(value))
    own = [key for key in member["properties"] if all(key not in other["properties"] for other in others)]
    own.sort(key=lambda key: key not in member["required"])
    return f"With{pascal_case(own[0])}" if own else ""
