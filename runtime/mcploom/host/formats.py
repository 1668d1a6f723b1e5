"""Tool definitions in the shapes that model APIs take."""

from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

from pydantic_core import from_json

from mcploom.jsonrpc import Wire, dump
from mcploom.schemas import map_children

if TYPE_CHECKING:
    from mcploom.types import Tool

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_ROOT = (*_COMBINATORS, "$ref", "not", "enum", "const")


def for_anthropic(tool: "Tool") -> Wire:
    return {**_heading(tool), "input_schema": _parameters(tool)}


def for_openai(tool: "Tool", api: Literal["chat", "responses"]) -> Wire:
    function = {**_heading(tool), "parameters": _parameters(tool)}
    if api == "responses":
        # Strict mode takes only schemas that were written for it.
        return {"type": "function", **function, "strict": False}
    return {"type": "function", "function": function}


def _heading(tool: "Tool") -> Wire:
    description = tool.description or tool.title
    return {"name": tool.name, **({"description": description} if description else {})}


def _parameters(tool: "Tool") -> Wire:
    """An API refuses a whole request for one schema whose root is not a plain object.

    Such a root is widened to the properties of all its branches. The server still checks each call.
    """
    root = from_json(dump(tool.input_schema))  # A deep copy, and a quick one.
    properties, required = _gather(root, root, set())
    schema = {key: value for key, value in root.items() if key not in _REFUSED_AT_ROOT}
    schema |= {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    return _with_items(schema)


def _gather(schema: Any, root: Wire, followed: set[str]) -> tuple[Wire, list[str]]:
    """The properties that a schema or any branch of it allows, and those that it always requires."""
    if not isinstance(schema, dict):
        return {}, []
    properties = dict(_member(schema, "properties", dict))
    required = [name for name in _member(schema, "required", list) if isinstance(name, str)]
    branches = {keyword: list(_member(schema, keyword, list)) for keyword in _COMBINATORS}
    if (reference := _member(schema, "$ref", str)) and reference not in followed and len(followed) < 100:
        followed.add(reference)
        branches["allOf"].append(resolve(reference, root))
    for keyword, listed in branches.items():
        parts = [_gather(branch, root, followed) for branch in listed]
        properties = _join([offered for offered, _ in parts], keyword) | properties
        if parts:
            combine = set.union if keyword == "allOf" else set.intersection
            required += sorted(combine(*(set(needed) for _, needed in parts)))
    return properties, list(dict.fromkeys(required))


def _join(branches: list[Wire], keyword: str) -> Wire:
    """The properties of several branches. One that they define differently gets all its forms."""
    forms: dict[str, dict[str, Any]] = {}
    for properties in branches:
        for name, form in properties.items():
            forms.setdefault(name, {})[repr(form)] = form
    joiner = "allOf" if keyword == "allOf" else "anyOf"
    return {
        name: {joiner: list(distinct.values())} if len(distinct) > 1 else distinct.popitem()[1]
        for name, distinct in forms.items()
    }


def _member(schema: Wire, keyword: str, kind: type) -> Any:
    return schema[keyword] if isinstance(schema.get(keyword), kind) else kind()


def resolve(reference: str, root: Wire) -> Any:
    """What a `$ref` within the document points at, or None."""
    found: Any = root if reference == "#" or reference.startswith("#/") else None
    for step in unquote(reference).split("/")[1:]:
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found


def _with_items(schema: Wire) -> Wire:
    """OpenAI refuses an array that does not say what it holds."""
    copy = map_children(schema, _with_items)
    if "array" in (_member(copy, "type", list) or [copy.get("type")]):
        copy.setdefault("items", {})
    return copy
