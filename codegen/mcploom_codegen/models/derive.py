"""From an official schema to a model: normalised types, and the method table that they imply."""

import json
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcploom_codegen.errors import InputError
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.names import unique
from mcploom_codegen.pipeline.normalise import Normaliser
from mcploom_codegen.pipeline.shapes import Schema, Types, is_object, name_of, ref
from mcploom_codegen.references import References

from .model import Method, Model, Side, Source, is_model

INPUT_REQUIRED = "InputRequiredResult"
_UNIONS: dict[str, Side] = {
    "ClientRequest": "client",
    "ClientNotification": "client",
    "ServerRequest": "server",
    "ServerNotification": "server",
    "InputRequest": "server",
}
_KINDS = ("Request", "Notification")
MESSAGE_UNIONS = (*_UNIONS, "ClientResult", "ServerResult")


def derive(document: Any, name: str, source: Source, *, core: Sequence[Model] = ()) -> Model:
    """The model of a revision or, given the `core` revisions (oldest first), of an extension."""
    if is_model(document):
        raise InputError("it is a model already, not a schema: put it into schema/ as it is")
    section = next(
        (key for key in ("$defs", "definitions") if isinstance(document, dict) and key in document), None
    )
    if section is None or not isinstance(document[section], dict):
        raise InputError("it is not an MCP schema: it has no $defs or definitions")
    if core:
        document = {**document, section: _with_core_types(document, section, core[-1])}
    normaliser = Normaliser(strict=True)
    normaliser.add_definitions(document, section)
    types = normaliser.types
    copies = _copies(types, core)
    model = Model(name, "extension" if core else "revision", source, {}, {}, types)
    model.methods = _MethodFinder(types, normaliser.inline, copies, is_extension=bool(core)).methods()
    if not core and not ({"ClientRequest", "Result"} <= types.keys() and model.methods):
        raise InputError("it is not an MCP schema: it defines no ClientRequest, Result or method")
    model.errors = _error_codes(types, normaliser.inline | copies)
    for copy in copies:
        del types[copy]
    if not types:
        raise InputError("it is not an extension's schema: it defines nothing that the core protocol lacks")
    used = {used for schema in types.values() for used in shapes.references(schema)}
    used |= {used for method in model.methods.values() for used in (method.params, method.result) if used}
    model.core = sorted(used - types.keys())
    model.inline = sorted(normaliser.inline & types.keys())
    model.deprecated = sorted(each for each in normaliser.deprecated if each.partition(".")[0] in types)
    model.descriptions = normaliser.descriptions
    return model


def _with_core_types(document: dict[str, Any], section: str, core: Model) -> dict[str, Any]:
    """An extension may refer to a core type by name, without repeating its definition."""
    references, pending, complete = References(document), [document[section]], dict(document[section])
    for node in pending:  # Grows while it is read.
        for path in references.places_in(node):
            if len(path) > 1 and path[0] == section and path[1] not in complete and path[1] in core.types:
                text = json.dumps(core.types[path[1]]).replace('"#/$defs/', f'"#/{section}/')
                complete[path[1]] = json.loads(text)
                pending.append(complete[path[1]])
    return complete


def _copies(types: Types, core: Sequence[Model]) -> set[str]:
    """An extension's schema repeats the core types that it uses, perhaps as they were in a draft."""
    if not core:
        return set()
    base = max(reversed(core), key=lambda model: sum(model.types.get(name) == types[name] for name in types))
    return {name for name in types.keys() & base.types.keys() if _is_alike(types[name], base.types[name])}


def _is_alike(first: Schema, second: Schema) -> bool:
    if is_object(first) != is_object(second):
        return False
    ours, theirs = (each.get("properties", {}).keys() for each in (first, second))
    return 2 * len(ours & theirs) >= len(ours | theirs)


def _error_codes(types: Types, left_out: set[str]) -> dict[str, int]:
    codes = {}
    for name, schema in sorted(types.items()):
        if name not in left_out and is_object(schema):
            error = shapes.resolve(schema["properties"].get("error", schema), types)
            code = shapes.constants_of(error).get("code") if is_object(error) else None
            if isinstance(code, int) and (name.endswith("Error") or "message" in error["properties"]):
                codes[name] = code
    return codes


class _MethodFinder:
    """Reads the table, and adds a type wherever a method's params or result has none of its own."""

    def __init__(
        self, types: dict[str, Schema], inline: set[str], copies: set[str], is_extension: bool
    ) -> None:
        self.types = types
        self.inline = inline
        self.copies = copies
        self.is_extension = is_extension

    def methods(self) -> dict[str, Method]:
        definitions: dict[str, list[str]] = {}
        for name in sorted(self.types.keys() - self.copies):
            if (method := self.method_of(name)) and (name.endswith(_KINDS) or self.unions_of(name)):
                definitions.setdefault(method, []).append(name)
        return {method: self.describe(method, names) for method, names in sorted(definitions.items())}

    def method_of(self, name: str) -> str | None:
        schema = self.types[name]
        method = shapes.constants_of(schema).get("method") if is_object(schema) else None
        return method if isinstance(method, str) else None

    def members(self, union: str) -> list[str]:
        return shapes.objects_in(ref(union), self.types) if union in self.types else []

    def unions_of(self, name: str) -> list[str]:
        return [union for union in _UNIONS if name in self.members(union)]

    def describe(self, method: str, names: list[str]) -> Method:
        unions = [union for union in _UNIONS if method in map(self.method_of, self.members(union))]
        listed = {member for union in _UNIONS if union != "InputRequest" for member in self.members(union)}
        name = min(names, key=lambda name: (name in _UNIONS, name not in listed, len(name)))
        for union in _UNIONS.keys() & set(names) - {name}:  # A union of one is written as its member.
            self.types[union] = ref(name)
        is_request = (name if name.endswith(_KINDS) else self.unions_of(name)[0]).endswith("Request")
        entry = Method(name, sorted({_UNIONS[union] for union in unions}), self.params(name), None)
        if not entry.senders:
            entry.senders = ["client" if is_request else "server"]
            entry.assumed.append("senders")
        if is_request:
            entry.embedded = "InputRequest" in unions and "ServerRequest" not in unions
            entry = with_result(entry, self.result(entry), self.types)
        return entry

    def params(self, name: str) -> str:
        fields = self.types[name]["properties"]
        declared = fields.get("params", shapes.OPEN_MAP)
        if not (name_of(declared) and shapes.objects_in(declared, self.types)):
            fields["params"] = ref(self.define(f"{name}Params", declared))
        return str(name_of(fields["params"]))

    def define(self, name: str, schema: Schema) -> str:
        if "anyOf" in schema and self.types.get(name) == schema:
            return name
        name = unique(name, self.types)
        is_union = bool(shapes.objects_in(schema, self.types))
        self.types[name] = schema if is_union else {"type": "object", "properties": {}, "required": []}
        self.inline.add(name)
        return name

    def result(self, entry: Method) -> str:
        """Also notes in `entry` whether it may ask for input, and whether the result is only assumed."""
        stem = entry.definition.removesuffix("Request")
        response = self.types.get(f"{stem}ResultResponse", {}).get("properties", {}).get("result", {})
        stated = [name for member in response.get("anyOf", [response]) if (name := name_of(member))]
        entry.needs_input = INPUT_REQUIRED in stated
        complete = [name for name in stated if name != INPUT_REQUIRED]
        if f"{stem}Result" in self.types and (not complete or f"{stem}Result" in complete):
            result = f"{stem}Result"
        elif complete:
            result = complete[0]
        else:
            result = "EmptyResult"
            entry.assumed.append("result")
        if result not in self.types:
            self.types[result] = ref("Result") if "Result" in self.types else shapes.OPEN_MAP
            (self.copies if self.is_extension else self.inline).add(result)
        elif not shapes.objects_in(ref(result), self.types):
            self.types[result] = {"type": "object", "properties": {}, "required": []}
        return result


def with_result(method: Method, result: str, types: Types) -> Method:
    """`method` with this result, and with what its fields say about caching and paging."""
    fields, items = fields_of(result, types), None
    if "cursor" in fields_of(method.params, types) and "nextCursor" in fields:
        lists = [key for key, field in fields.items() if "items" in shapes.resolve(field, types)]
        required = shapes.resolve(ref(result), types).get("required", ())
        items = min(lists, key=lambda key: key not in required, default=None)
    return replace(method, result=result, items=items, cacheable={"ttlMs", "cacheScope"} <= fields.keys())


def fields_of(name: str, types: Types) -> Types:
    """The fields of an object, or of every object of a union."""
    return ChainMap(*(types[each]["properties"] for each in shapes.objects_in(ref(name), types)))
