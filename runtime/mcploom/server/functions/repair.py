"""Undoes what hosts and models do to arguments, where the schema shows that nothing is lost by it."""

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


def repair(value: Any, schema: Wire) -> Any:
    """A copy with `"3"` and `3.0` as 3, `"[1]"` as a list, and no null that stands for an absent value."""
    return _repair(value, _options([schema], schema), schema)


def _repair(value: Any, options: list[Wire], root: Wire) -> Any:
    kinds = _kinds(options)
    if kinds is None:
        return value
    if isinstance(value, str) and "string" not in kinds:
        try:
            value = from_json(value, allow_inf_nan=False)
        except ValueError:
            return value
    if isinstance(value, float) and "number" not in kinds and value.is_integer():
        return int(value) if abs(value) <= _EXACT_FLOAT else value
    if isinstance(value, dict):
        return _repair_object(value, [each for each in options if _may_be(value, each)], root)
    if isinstance(value, list):
        return _repair_array(value, [each for each in options if "array" in (_kinds([each]) or ())], root)
    return value


def _repair_object(value: Wire, options: list[Wire], root: Wire) -> Wire:
    repaired = {}
    for key, member in value.items():
        declared = [each["properties"][key] for each in options if key in each.get("properties", ())]
        inner = _options(declared or [each.get("additionalProperties") for each in options], root)
        member = _repair(member, inner, root)
        required = any(key in each.get("required", ()) for each in options)
        if member is not None or required or not declared or "null" in (_kinds(inner) or ("null",)):
            repaired[key] = member
    return repaired


def _repair_array(value: list[Any], options: list[Wire], root: Wire) -> list[Any]:
    rest = _options([each.get("items") for each in options], root)
    leading = options[0].get("prefixItems", ()) if len(options) == 1 else ()
    return [
        _repair(item, _options([leading[index]], root) if index < len(leading) else rest, root)
        for index, item in enumerate(value)
    ]


def _may_be(value: Wire, option: Wire) -> bool:
    """Whether the option is an object whose tag, if it has one, is the value's."""
    tags = {
        k: v["const"] for k, v in option.get("properties", {}).items() if type(v) is dict and "const" in v
    }
    return "object" in (_kinds([option]) or ()) and all(value.get(k, tag) == tag for k, tag in tags.items())


def _options(schemas: list[Any], root: Wire) -> list[Wire]:
    """The plain schemas behind references and unions. An empty one stands for what is not understood."""
    options: list[Wire] = []
    waiting = list(schemas)
    for _ in range(_MOST_OPTIONS):
        if not waiting:
            return options
        schema = waiting.pop()
        if not isinstance(schema, dict):
            options += [] if schema is False else [{}]
        elif "type" in schema:
            options.append(schema)
        elif "$ref" in schema:
            waiting.append(_follow(schema["$ref"], root))
        elif members := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            waiting += members
        else:
            options.append(schema)
    return [{}]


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
