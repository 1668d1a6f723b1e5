"""Rewrites pydantic's JSON Schemas into the plain form that strict hosts and models accept."""

import math
from typing import Any

from mcploom.jsonrpc import Wire
from mcploom.schemas import map_children

_PREFIX = "#/$defs/"
# A definition that would inline to more schemas than this stays a reference: sharing can make it explode.
_MOST_INLINED = 2000


def portable(schema: Wire, *, is_input: bool) -> Wire:
    """Inlines what is not recursive. What is stays under `$defs`."""
    return _Rewriter(schema.get("$defs", {}), is_input).rewrite(schema)


def without_null(schema: Wire) -> Wire:
    """For a value whose default is None: leaving it out says the same as null."""
    rest = {key: value for key, value in schema.items() if key != "default"}
    options = [each for each in rest.get("anyOf", ()) if each != {"type": "null"}]
    if len(options) == 1:
        del rest["anyOf"]
        return {**options[0], **rest}
    return {**rest, "anyOf": options} if options else rest


class _Rewriter:
    def __init__(self, definitions: Wire, is_input: bool) -> None:
        self._definitions = definitions
        self._is_input = is_input
        self._done: dict[str, tuple[Wire, int]] = {}
        self._open: set[str] = set()
        self._kept: dict[str, None] = {}
        self._size = 0

    def rewrite(self, schema: Wire) -> Wire:
        root = self._visit({key: value for key, value in schema.items() if key != "$defs"})
        if "$ref" in root:
            # Hosts want to see `type` and `properties` at the top.
            root = {**self._done[root.pop("$ref").removeprefix(_PREFIX)][0], **root}
        return {**root, "$defs": {name: self._done[name][0] for name in self._kept}} if self._kept else root

    def _visit(self, schema: Wire) -> Wire:
        self._size += 1
        schema = map_children({k: v for k, v in schema.items() if k != "discriminator"}, self._visit)
        if (name := schema.get("$ref", "").removeprefix(_PREFIX)) in self._definitions:
            inlined = self._resolve(name)
            return schema if inlined is None else {**inlined, **{k: schema[k] for k in schema if k != "$ref"}}
        if isinstance(default := schema.get("default"), float) and not math.isfinite(default):
            del schema["default"]
        if schema.get("type") == "array":
            schema.setdefault("items", {})
        if self._is_input and "properties" in schema:
            schema.setdefault("additionalProperties", False)
            schema["properties"] = {
                key: without_null(each) if _defaults_to_none(each) else each
                for key, each in schema["properties"].items()
            }
        return schema

    def _resolve(self, name: str) -> Wire | None:
        if name in self._open:
            self._kept[name] = None
        elif name not in self._done:
            self._open.add(name)
            outer, self._size = self._size, 0
            self._done[name] = self._visit(self._definitions[name]), self._size
            if self._size > _MOST_INLINED:
                self._kept[name] = None
            self._size = outer
            self._open.remove(name)
        if name in self._kept:
            return None
        self._size += self._done[name][1]
        return self._done[name][0]


def _defaults_to_none(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("default", ...) is None
