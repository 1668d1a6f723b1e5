"""Undoes what hosts and models do to arguments, where the schema shows that nothing is lost by it."""

from functools import cached_property
from typing import Any

from pydantic_core import from_json

from mcploom.jsonrpc import Wire

_KINDS = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_EXACT_FLOAT = 2**53
_MOST_OPTIONS = 256
_UNKNOWN: Wire = {}
"""Stands for a schema that is not understood, and so allows anything."""


def repairer_of(schema: Wire) -> "Repairer":
    return _Places(schema).at([schema])


class _Places:
    """Each is worked out once, so a recursive schema has no more of them than it has parts."""

    def __init__(self, root: Wire) -> None:
        self._root = root
        self._known: dict[tuple[int, ...], Repairer] = {}

    def at(self, schemas: list[Any]) -> "Repairer":
        options = _options(schemas, self._root)
        key = tuple(map(id, options))
        return self._known.get(key) or self._known.setdefault(key, Repairer(options, self))


class Repairer:
    """One place in a schema: `options` are what a value there may fit."""

    def __init__(self, options: list[Wire], places: "_Places") -> None:
        self._options = options
        self._places = places
        self.kinds = _kinds(options)
        self._objects = [(each, _tags(each)) for each in self._allowing("object")]
        self._members: dict[tuple[int, ...], _Members] = {}

    def repair(self, value: Any) -> Any:
        """A copy with `"3"` and `3.0` as 3, `"[1]"` as a list, and no null in place of an absent value."""
        kinds = self.kinds
        if kinds is None:
            return value
        if type(value) is str and "string" not in kinds:
            try:
                value = from_json(value, allow_inf_nan=False)
            except ValueError:
                return value
        if type(value) is float and "number" not in kinds and value.is_integer():
            return int(value) if abs(value) < _EXACT_FLOAT else value
        if type(value) is dict:
            return self._repair_object(value)
        if type(value) is list:
            leading, rest = self._items
            repaired = [place.repair(item) for place, item in zip(leading, value, strict=False)]
            return repaired + [rest.repair(item) for item in value[len(leading) :]]
        return value

    def _allowing(self, kind: str) -> list[Wire]:
        return [each for each in self._options if kind in (_kinds([each]) or ())]

    @cached_property
    def _items(self) -> tuple[list["Repairer"], "Repairer"]:
        arrays = self._allowing("array")
        leading = arrays[0].get("prefixItems", ()) if len(arrays) == 1 else ()
        rest = self._places.at([each.get("items") for each in arrays])
        return [self._places.at([each]) for each in leading], rest

    def _repair_object(self, value: Wire) -> Wire:
        fitting = tuple(
            index
            for index, (_, tags) in enumerate(self._objects)
            if not tags or all(value.get(key, tag) == tag for key, tag in tags.items())
        )
        if (members := self._members.get(fitting)) is None:
            if len(self._members) >= _MOST_OPTIONS:
                self._members.clear()
            members = self._members[fitting] = _Members([self._objects[n][0] for n in fitting], self._places)
        repaired = {}
        for key, member in value.items():
            member = members.declared.get(key, members.others).repair(member)
            if member is not None or key not in members.absent_if_null:
                repaired[key] = member
        return repaired


class _Members:
    """Of an object that may fit any of `options`."""

    def __init__(self, options: list[Wire], places: "_Places") -> None:
        schemas: dict[str, list[Any]] = {}
        for option in options:
            for key, schema in option.get("properties", {}).items():
                schemas.setdefault(key, []).append(schema)
        self.declared = {key: places.at(each) for key, each in schemas.items()}
        self.others = places.at([each.get("additionalProperties") for each in options])
        required = {key for each in options for key in each.get("required", ())}
        never_null = {key for key, each in self.declared.items() if each.kinds and "null" not in each.kinds}
        self.absent_if_null = never_null - required


def _tags(option: Wire) -> Wire:
    properties = option.get("properties", {}).items()
    return {key: each["const"] for key, each in properties if type(each) is dict and "const" in each}


def _options(schemas: list[Any], root: Wire) -> list[Wire]:
    """The plain schemas behind references and unions."""
    options: list[Wire] = []
    waiting = list(schemas)
    for _ in range(_MOST_OPTIONS):
        if not waiting:
            return options
        schema = waiting.pop()
        if not isinstance(schema, dict):
            options += [] if schema is False else [_UNKNOWN]
        elif "type" in schema:
            options.append(schema)
        elif "$ref" in schema:
            waiting.append(_follow(schema["$ref"], root))
        elif members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            waiting += members
        else:
            options.append(schema)
    return [_UNKNOWN]


def _follow(reference: str, root: Any) -> Any:
    for step in reference.split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    return root if reference == "#" or reference.startswith("#/") else None


def _kinds(options: list[Wire]) -> set[str] | None:
    """The JSON types that the options allow, or None if that may be any."""
    kinds: set[str] = set()
    for option in options:
        if "type" in option:
            kinds.update([option["type"]] if isinstance(option["type"], str) else option["type"])
        elif "enum" in option or "const" in option:
            kinds.update(_KINDS[type(each)] for each in option.get("enum") or [option.get("const")])
        else:
            return None
    return kinds or None
