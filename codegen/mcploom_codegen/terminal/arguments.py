"""Typed values from text: a tool's `key=value` arguments, and the answers to a form."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from typing import Any

from mcploom import jsonrpc
from mcploom.errors import ParseError
from mcploom.host.formats import resolve
from mcploom.jsonrpc import Wire
from mcploom.limits import Limits
from mcploom_codegen.errors import InputError

_KINDS = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_BOOLEANS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}


class Shape:
    """What a schema allows, seen through its references and unions. The server has the last word."""

    def __init__(self, schemas: Iterable[Any], root: Wire) -> None:
        self._root = root
        found: dict[int, Wire] = {}
        pending = list(schemas)
        for schema in pending:
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                if isinstance(schema.get("$ref"), str):
                    pending.append(resolve(schema["$ref"], root))
                pending += [each for key in ("allOf", "anyOf", "oneOf") for each in _listed(schema.get(key))]
        self._branches = list(found.values())

    @classmethod
    def of(cls, schema: Any) -> "Shape":
        return cls([schema], schema)

    def values(self, keyword: str) -> list[Any]:
        return [branch[keyword] for branch in self._branches if keyword in branch]

    @property
    def choices(self) -> list[Any]:
        return [each for listed in self.values("enum") for each in _listed(listed)] + self.values("const")

    @property
    def kinds(self) -> list[str]:
        """JSON Schema's names for its types. None at all means any."""
        declared = [str(each) for listed in self.values("type") for each in _listed(listed)]
        return list(dict.fromkeys(declared or [_KINDS[type(each)] for each in self.choices]))

    @property
    def properties(self) -> dict[str, "Shape"]:
        forms: dict[str, list[Any]] = {}
        for table in self.values("properties"):
            for name, schema in table.items() if isinstance(table, dict) else ():
                forms.setdefault(name, []).append(schema)
        return {name: Shape(schemas, self._root) for name, schemas in forms.items()}

    @property
    def required(self) -> list[Any]:
        return [name for listed in self.values("required") for name in _listed(listed)]

    def inner(self, keyword: str) -> "Shape":
        return Shape(self.values(keyword), self._root)

    def read(self, text: str) -> Any:
        """The value that `text` spells. Raises `ValueError`. What may be a string stays one, as typed."""
        kinds = self.kinds
        for choice in [] if text in self.choices else self.choices:
            if text == jsonrpc.dump(choice).decode():
                return choice
        if "string" in kinds:
            return text
        if "boolean" in kinds and text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        with suppress(ValueError):
            value = parse_json(text)
            kind = _KINDS[type(value)]
            if not kinds or kind in kinds or (kind == "integer" and "number" in kinds):
                return value
        if not kinds:
            return text
        raise ValueError(f"{text!r} is not {' or '.join(_spelt(kind) for kind in kinds)}")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _spelt(kind: str) -> str:
    names = {"boolean": "true or false", "array": "a JSON array", "object": "a JSON object", "null": "null"}
    return names.get(kind, "an integer" if kind == "integer" else f"a {kind}")


def parse_json(text: str | bytes) -> Any:
    try:
        return jsonrpc.decode(text.encode() if isinstance(text, str) else text, Limits())
    except ParseError as error:
        raise ValueError(str(error).replace("The message", "it")) from None


def parse_arguments(words: Iterable[str], schema: Wire, given: Wire) -> Wire:
    """Adds to `given` each `key=text`, typed by the schema, and `key:=JSON`, which is sent as it is."""
    arguments = deepcopy(given)
    for word in words:
        key, has_value, text = word.partition("=")
        if not has_value or word.startswith("{"):
            raise InputError(f"write {word!r} as key=value, or give a JSON object with --arguments")
        try:
            _put(arguments, Shape.of(schema), key.removesuffix(":"), text, is_json=key.endswith(":"))
        except ValueError as error:
            raise InputError(f"argument {key.removesuffix(':')!r}: {error}") from None
    return arguments


def _put(holder: Any, shape: Shape, key: str, text: str, *, is_json: bool) -> None:
    known = shape.properties
    name, dot, rest = (key, "", "") if key in known or not known else key.partition(".")
    is_open = any(shape.values("additionalProperties") + shape.values("patternProperties"))
    if name not in known:
        if known and not is_open and not is_json:
            raise ValueError(f"there is no such argument. {suggest(name, known)}")
        name, dot = key, ""
    member = known.get(name) or shape.inner("additionalProperties")
    if not isinstance(holder, dict):
        raise ValueError("it lies inside a value that is not an object")
    if dot and member.kinds and "object" not in member.kinds:
        raise ValueError(f"{name!r} has no members")
    if dot:
        return _put(holder.setdefault(name, {}), member, rest, text, is_json=is_json)
    if not is_json and "array" in member.kinds and _is_item(member, text, repeated=name in holder):
        holder[name] = [*_listed(holder.get(name)), member.inner("items").read(text)]
    elif name in holder:
        raise ValueError("it is given twice")
    else:
        holder[name] = parse_json(text) if is_json else member.read(text)
    return None


def _is_item(member: Shape, text: str, *, repeated: bool) -> bool:
    """`tag=a tag=b` builds a list. `tag=["a"]` is a whole one, so a slip in it is no item."""
    if text.startswith("["):
        return False
    return repeated or set(member.kinds) <= {"array", "null"}


def suggest(name: str, known: Iterable[str]) -> str:
    names = list(known)
    if near := difflib.get_close_matches(name, names, 1):
        return f"Did you mean {near[0]!r}?"
    return f"There are: {', '.join(names[:20]) or 'none'}{', ...' if names[20:] else ''}"
