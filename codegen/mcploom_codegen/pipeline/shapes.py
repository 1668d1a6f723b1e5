"""The normal form of a schema: a subset of JSON Schema with one spelling for each meaning.

any       {}
never     {"not": {}}
name      {"$ref": "#/$defs/Name"}
union     {"anyOf": [...]}, flat, with two members or more
scalar    {"type": ...}, perhaps with "const", "enum" or bounds
array     {"type": "array", "items": ...}
map       {"type": "object", "additionalProperties": ...}
object    {"type": "object", "properties": {...}, "required": [...]}, found only as a named type
"""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]
Types: TypeAlias = Mapping[str, Schema]

NEVER: Schema = {"not": {}}
OPEN_MAP: Schema = {"type": "object", "additionalProperties": {}}
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
BOUNDS = LOWER_BOUNDS + UPPER_BOUNDS

KINDS = ("object", "array", "string", "integer", "number", "boolean", "null")

_PREFIX = "#/$defs/"
_FORMS: dict[str, type | tuple[type, ...]] = {
    "$ref": str,
    "properties": dict,
    **dict.fromkeys(("required", "anyOf", "enum"), list),
    **dict.fromkeys(BOUNDS, (int, float)),
}


def ref(name: str) -> Schema:
    return {"$ref": _PREFIX + name}


def name_of(schema: Schema) -> str | None:
    return schema["$ref"].removeprefix(_PREFIX) if "$ref" in schema else None


def is_object(schema: Schema) -> bool:
    return "properties" in schema


def is_any(schema: Schema) -> bool:
    return schema.keys().isdisjoint(("type", "$ref", "anyOf", "not"))


def without(schema: Schema, *keys: str) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}


def values_of(schema: Schema) -> list[Any] | None:
    """The values of an enum or a constant."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


def one_of_values(kind: str, values: Iterable[Any]) -> Schema:
    distinct = list(dict.fromkeys(values))
    if not distinct:
        return NEVER
    return {"type": kind, "const": distinct[0]} if len(distinct) == 1 else {"type": kind, "enum": distinct}


def union(schemas: Iterable[Schema]) -> Schema:
    members: list[Schema] = []
    enums: dict[str, int] = {}
    for member in (member for schema in schemas for member in schema.get("anyOf", [schema])):
        if is_any(member):
            return {}
        values = values_of(member)
        if values and (index := enums.setdefault(member["type"], len(members))) < len(members):
            members[index] = one_of_values(member["type"], [*(values_of(members[index]) or ()), *values])
        elif "not" not in member and member not in members:
            members.append(member)
    if not members:
        return NEVER
    return members[0] if len(members) == 1 else {"anyOf": members}


def resolve(schema: Schema, types: Types) -> Schema:
    while name := name_of(schema):
        schema = types[name]
    return schema


def alternatives(schema: Schema, types: Types) -> list[Schema]:
    """What a value can be, looking through aliases and unions. Objects come as references."""
    found: dict[str, Schema] = {}
    aliases: set[str] = set()
    pending = [schema]
    while pending:
        each = pending.pop()
        if not (name := name_of(each)) and "anyOf" in each:
            pending += reversed(each["anyOf"])
        elif not name or is_object(types[name]):
            each = ref(name) if name else each
            found.setdefault(json.dumps(each, sort_keys=True), each)
        elif name not in aliases:  # Once each: the paths through shared aliases can double at every level.
            aliases.add(name)
            pending.append(types[name])
    return list(found.values())


def objects_in(schema: Schema, types: Types) -> list[str]:
    """The names of the objects that a value can be."""
    return [name for each in alternatives(schema, types) if (name := name_of(each))]


def accepts_null(schema: Schema, types: Types) -> bool:
    return any(is_any(each) or each.get("type") == "null" for each in alternatives(schema, types))


def constants_of(schema: Schema) -> dict[str, Any]:
    """The fields of an object that can have only one value."""
    return {key: field["const"] for key, field in schema["properties"].items() if "const" in field}


def tag_of(members: list[Schema]) -> str | None:
    """A required field whose string value tells these objects apart."""
    if len(members) < 2 or not all(map(is_object, members)):
        return None
    for key in members[0]["required"]:
        tags = {constants_of(member).get(key) for member in members if key in member["required"]}
        if len(tags) == len(members) and all(isinstance(tag, str) for tag in tags):
            return str(key)
    return None


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    changed = dict(schema)
    if "properties" in schema:
        changed["properties"] = {key: change(field) for key, field in schema["properties"].items()}
    if "anyOf" in schema:
        changed["anyOf"] = [change(member) for member in schema["anyOf"]]
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            changed[key] = change(schema[key])
    return changed


def rename(schema: Schema, new_name: Callable[[str], str]) -> Schema:
    if name := name_of(schema):
        return schema | ref(new_name(name))
    return map_children(schema, lambda child: rename(child, new_name))


def references(schema: Schema) -> Iterator[str]:
    if name := name_of(schema):
        yield name
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for child in (*children, schema.get("items"), schema.get("additionalProperties")):
        if isinstance(child, dict):
            yield from references(child)


def fault_in(schema: Any, known: Container[str], *, is_named: bool = False) -> str | None:
    """How a value departs from the normal form, if it does."""
    if not isinstance(schema, dict):
        return f"has {schema!r} in place of a schema"
    for key, form in _FORMS.items():
        if key in schema and not isinstance(schema[key], form):
            return f"cannot have {schema[key]!r} as {key}"
    kind = schema.get("type")
    if kind not in (None, *KINDS):
        return f"has the unknown type {kind!r}"
    if (name := name_of(schema)) is not None and name not in known:
        return f"uses {name}, which is not defined"
    if is_object(schema) and not (is_named and "required" in schema):
        return "has an object without a name or without `required`"
    if any(key not in list(schema.get("properties", ())) for key in schema.get("required", ())):
        return "requires a field that it does not have"
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    if kind == "array" or (kind == "object" and not is_object(schema)):
        children.append(schema.get("items" if kind == "array" else "additionalProperties"))
    return next(filter(None, (fault_in(child, known) for child in children)), None)


def reachable(names: Iterable[str], types: Types) -> list[str]:
    """These types and all that they use, each after what it uses unless the two form a cycle."""
    ordered: list[str] = []
    seen: set[str] = set()
    pending: list[tuple[str | None, Iterator[str]]] = [(None, iter(names))]
    while pending:
        user, used = pending[-1]
        name = next((name for name in used if name not in seen and name in types), None)
        if name is not None:
            seen.add(name)
            pending.append((name, references(types[name])))
            continue
        pending.pop()
        if user is not None:
            ordered.append(user)
    return ordered
