"""Reads the keywords of a JSON Schema document, draft 4 to 2020-12, into shapes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

from mcploom_codegen.diff.shapes import (
    ANY,
    EVERYTHING,
    KINDS,
    Bound,
    Condition,
    Shape,
    Variant,
    json_text,
    kind_of,
)
from mcploom_codegen.references import References

MOST_VARIANTS = 2000
# Joined to a tool's input: arguments are an object, and callers pass only those that it declares.
ARGUMENTS = {"type": "object"}

_STRING = {"type": "string"}
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_TEXT_KEYWORDS = ("pattern", "format", "contentEncoding")
_COUNTS = {"string": "Length", "array": "Items", "object": "Properties"}
# The keywords that constrain a value, by the JSON types that each may hold.
_KEYWORDS_BY_TYPE = {
    "string": "$ref $dynamicRef $recursiveRef pattern format contentEncoding",
    "string array": "type",
    "number": "minimum maximum multipleOf minLength maxLength minItems maxItems minProperties maxProperties "
    "minContains maxContains",
    "number boolean": "exclusiveMinimum exclusiveMaximum",
    "boolean": "uniqueItems nullable",
    "array": "enum required allOf anyOf oneOf prefixItems",
    "object": "properties patternProperties dependentRequired dependentSchemas dependencies",
    "object boolean": "not if then else contains propertyNames additionalProperties additionalItems "
    "unevaluatedProperties unevaluatedItems",
    "object boolean array": "items",
    " ".join(KINDS): "const",
}
_TYPES = {word: kinds.split() for kinds, words in _KEYWORDS_BY_TYPE.items() for word in words.split()}
# What a schema finds that is defined by itself alone, with no value in between.
_CIRCULAR = [replace(variant, conditions=(Condition("circular $ref"),)) for variant in EVERYTHING]


class TooComplexError(Exception):
    """Multiplying out a schema's unions gives more than MOST_VARIANTS."""


class Document:
    """A schema and its definitions.

    An object that declares properties is a record: senders use no other names. With `records`, so is one
    that declares none. The `free_form` schemas never are.
    """

    def __init__(self, root: Any, *, records: bool = False, free_form: Iterable[Any] = ()) -> None:
        self._free_form = {id(schema) for schema in free_form}
        self._resolve = References(root).target
        self._records = records
        self._shapes: dict[frozenset[int], Shape] = {}
        self._read: dict[int, tuple[Any, list[Variant]]] = {}  # holding the schema keeps its id taken
        self._names: dict[int, str] = {
            id(schema): name
            for key in ("definitions", "$defs")
            if isinstance(root, dict) and isinstance(root.get(key), dict)
            for name, schema in root[key].items()
            if isinstance(schema, dict)
        }

    def shape(self, *schemas: Any) -> Shape:
        unique = {id(schema): schema for schema in map(self._followed, schemas)}
        key = frozenset(unique)
        if key not in self._shapes:
            self._shapes[key] = Shape(self, tuple(unique.values()))
        return self._shapes[key]

    def _followed(self, schema: Any) -> Any:
        """The target of a bare reference, so that all uses of a definition share one shape."""
        target = self._resolve(schema) if isinstance(schema, dict) and len(schema) == 1 else None
        return schema if target is None or id(schema) in self._names else target

    def variants(self, *schemas: Any) -> list[Variant]:
        union = EVERYTHING
        for schema in schemas:
            if id(schema) not in self._read:
                self._read[id(schema)] = schema, _CIRCULAR
                try:
                    self._read[id(schema)] = schema, self._variants(schema)
                except TooComplexError:
                    del self._read[id(schema)]
                    raise
            union = _both(union, self._read[id(schema)][1])
        return union

    def name(self, *schemas: Any) -> str | None:
        for schema in schemas:
            if name := self._names.get(id(schema)) or self._names.get(id(self._resolve(schema))):
                return name
        return None

    def notes(self, keyword: str, *schemas: Any) -> list[Any]:
        found, seen, queue = [], set(), list(schemas)
        for schema in queue:
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                if keyword in schema:
                    found.append(schema[keyword])
                queue.append(self._resolve(schema))
                for key in ("allOf", "anyOf", "oneOf"):
                    queue += schema[key] if isinstance(schema.get(key), list) else []
        return found

    def closure(self, *schemas: Any) -> list[Any]:
        """These schemas and all that they refer to."""
        found, queue = {id(schema): schema for schema in schemas}, list(schemas)
        for node in queue:
            if isinstance(node, dict):
                queue += (node[key] for key in sorted(node))
                for target in (self._resolve(node, key) for key in _REFERENCES if key in node):
                    if id(target) not in found:
                        found[id(target)] = target
                        queue.append(target)
            elif isinstance(node, list):
                queue += node
        return list(found.values())

    def _variants(self, schema: Any) -> list[Variant]:
        if not isinstance(schema, dict):
            readable = isinstance(schema, bool)
            anything = EVERYTHING if schema else []
            return anything if readable else _only_if(EVERYTHING, Condition("schema", json_text(schema)))
        keywords = {key: value for key, value in schema.items() if key in _TYPES}
        malformed = [key for key, value in keywords.items() if not _well_formed(key, value)]
        conditions = [Condition(f"malformed {key}", json_text(keywords.pop(key))) for key in malformed]
        record = self._records or schema is ARGUMENTS or bool(keywords.get("properties"))
        union = self._own(keywords, record=record and id(schema) not in self._free_form)
        for part in self._parts(schema, keywords):
            union = _both(union, part)
        if "not" in keywords:
            whole = {v.kind for v in self.variants(keywords["not"]) if v.is_free and v.rest is v.keys is ANY}
            union = [variant for variant in union if variant.kind not in whole]
            conditions.append(Condition("not", shapes=(self.shape(keywords["not"]),)))
        if "if" in keywords:
            branches = tuple(self.shape(keywords.get(key, True)) for key in ("if", "then", "else"))
            conditions.append(Condition("if", shapes=branches))
        union = _only_if(union, *conditions)
        for key, kind in (("unevaluatedProperties", "object"), ("unevaluatedItems", "array")):
            if key in keywords:
                union = self._unevaluated(union, kind, key, keywords[key])
        if keywords.get("nullable"):
            union = [*union, Variant("null", values=("null",))]
        name = self._names.get(id(schema))
        if name and sum(variant.kind == "object" for variant in union) == 1:
            union = [replace(v, name=v.name or name) if v.kind == "object" else v for v in union]
        return union

    def _parts(self, schema: Any, keywords: dict[str, Any]) -> Iterator[list[Variant]]:
        """The unions that a value must match besides the schema's own keywords."""
        for key in filter(keywords.__contains__, _REFERENCES):
            if (target := self._resolve(schema, key)) is None:
                yield _only_if(EVERYTHING, Condition("$ref", keywords[key]))
            else:
                yield self.variants(target)
        yield self.variants(*keywords.get("allOf", ()))
        if "const" in keywords:
            yield self._listed([keywords["const"]])
        if "enum" in keywords:
            yield self._listed(keywords["enum"])
        if "anyOf" in keywords:
            union = _either(map(self.variants, keywords["anyOf"]))
            mixed = sum(variant.kind == "object" for variant in union) > 1
            yield [replace(v, inclusive=True) if mixed and v.kind == "object" else v for v in union]
        if "oneOf" in keywords:
            yield self._one_of(keywords["oneOf"])

    def _one_of(self, members: list[Any]) -> list[Variant]:
        """Each member, less the others. Plain lists of values that share none need no such care."""
        unions = [self.variants(member) for member in members]
        values = [value for union in unions for variant in union for value in variant.values or [None]]
        if len(members) == 1 or (None not in values and len(set(values)) == len(values)):
            return _either(unions)
        shapes = tuple(map(self.shape, members))
        others = (Condition("oneOf", shapes=shapes[:i] + shapes[i + 1 :]) for i in range(len(shapes)))
        return _either(map(_only_if, unions, others))

    def _listed(self, values: list[Any]) -> list[Variant]:
        scalars: dict[str, list[str]] = {}
        union = []
        for value in values:
            if isinstance(value, dict):
                properties = {name: {"const": member} for name, member in value.items()}
                closed = {"required": list(value), "additionalProperties": False}
                union += self.variants({"type": "object", "properties": properties, **closed})
            elif isinstance(value, list):
                items = [{"const": item} for item in value]
                closed = {"minItems": len(value), "maxItems": len(value)}
                union += self.variants({"type": "array", "prefixItems": items, **closed})
            else:
                scalars.setdefault(kind_of(value), []).append(json_text(value))
        return union + [Variant(kind, values=tuple(texts)) for kind, texts in scalars.items()]

    def _own(self, keywords: dict[str, Any], *, record: bool) -> list[Variant]:
        if keywords.keys() <= {*_REFERENCES, "allOf", "anyOf", "oneOf"}:
            return EVERYTHING
        types = keywords.get("type", KINDS)
        types = [types] if isinstance(types, str) else types
        union = [variant for variant in EVERYTHING if variant.values and variant.kind in types]
        if "string" in types:
            texts = tuple(Condition(key, keywords[key]) for key in _TEXT_KEYWORDS if key in keywords)
            union.append(Variant("string", conditions=texts, **_counts(keywords, "string")))
        if "number" in types or "integer" in types:
            union.append(_number(keywords, integer="number" not in types))
        if "array" in types:
            union.append(self._array(keywords))
        if "object" in types:
            union.append(self._object(keywords, record=record))
        return union

    def _array(self, keywords: dict[str, Any]) -> Variant:
        prefix, rest = keywords.get("prefixItems", []), keywords.get("items")
        if isinstance(rest, list):
            prefix, rest = rest, keywords.get("additionalItems")
        if rest is False:
            keywords, rest = (
                {**keywords, "maxItems": min(len(prefix), keywords.get("maxItems", math.inf))},
                None,
            )
        conditions = [Condition("uniqueItems")] if keywords.get("uniqueItems") else []
        if "contains" in keywords:
            counts = keywords.get("minContains", 1), keywords.get("maxContains")
            conditions.append(Condition("contains", counts, (self.shape(keywords["contains"]),)))
        return Variant(
            "array",
            prefix=tuple(self.shape(item) for item in prefix),
            rest=ANY if rest is None else self.shape(rest),
            conditions=tuple(conditions),
            **_counts(keywords, "array"),
        )

    def _object(self, keywords: dict[str, Any], *, record: bool) -> Variant:
        conditions = []
        for key in ("dependentRequired", "dependentSchemas", "dependencies"):
            for name, needs in keywords.get(key, {}).items():
                if isinstance(needs, list):
                    conditions += [Condition("dependentRequired", (name, str(need))) for need in needs]
                else:
                    conditions.append(Condition("dependentSchemas", name, (self.shape(needs),)))
        rest, keys = keywords.get("additionalProperties"), keywords.get("propertyNames", _STRING)
        return Variant(
            "object",
            properties={name: self.shape(s) for name, s in keywords.get("properties", {}).items()},
            patterns={name: self.shape(s) for name, s in keywords.get("patternProperties", {}).items()},
            required=frozenset(keywords.get("required", ())),
            keys=ANY if keys == _STRING else self.shape(keys, _STRING),
            rest=ANY if rest is None else self.shape(rest),
            conditions=tuple(conditions),
            record=record,
            **_counts(keywords, "object"),
        )

    def _unevaluated(self, union: list[Variant], kind: str, keyword: str, schema: Any) -> list[Variant]:
        """Which members were evaluated is known for a lone variant, and otherwise depends on the value."""
        ours, shape = [variant for variant in union if variant.kind == kind], self.shape(schema)
        if len(ours) > 1 or any(condition.shapes for variant in ours for condition in variant.conditions):
            ours = _only_if(ours, Condition(keyword, shapes=(shape,)))
        else:
            ours = [replace(variant, rest=shape) if variant.rest is ANY else variant for variant in ours]
        return ours + [variant for variant in union if variant.kind != kind]


def _well_formed(keyword: str, value: Any) -> bool:
    if kind_of(value) not in _TYPES[keyword]:
        return False
    items = value if isinstance(value, list) else [value]
    if keyword == "type":
        return all(item in (*KINDS, "integer") for item in items)
    if keyword == "required":
        return all(isinstance(item, str) for item in items)
    finite = all(math.isfinite(item) for item in items if isinstance(item, float))
    return finite and (keyword != "multipleOf" or value > 0)


def _either(unions: Iterable[list[Variant]]) -> list[Variant]:
    union = list(dict.fromkeys(variant for member in unions for variant in member))
    if sum(variant.values is None or bool(variant.conditions) for variant in union) > MOST_VARIANTS:
        raise TooComplexError
    return union


def _both(one: list[Variant], other: list[Variant]) -> list[Variant]:
    if one is EVERYTHING or other is EVERYTHING or one is other:
        return other if one is EVERYTHING else one
    union = []
    for ours in one:
        union += [ours & theirs for theirs in other if theirs.kind == ours.kind]
        if len(union) > MOST_VARIANTS:
            raise TooComplexError
    return union


def _only_if(union: list[Variant], *conditions: Condition) -> list[Variant]:
    return [replace(v, conditions=v.conditions + conditions) for v in union] if conditions else union


def _counts(keywords: dict[str, Any], kind: str) -> dict[str, Any]:
    least, most = keywords.get(f"min{_COUNTS[kind]}"), keywords.get(f"max{_COUNTS[kind]}")
    return {"low": Bound(least) if least else Bound(), "high": Bound() if most is None else Bound(-most)}


def _number(keywords: dict[str, Any], *, integer: bool) -> Variant:
    def bound(key: str, sign: int) -> Bound:
        exclusive = keywords.get(f"exclusive{key.title()}", False)
        bounds = [Bound(sign * Fraction(str(keywords[key])), exclusive is True)] if key in keywords else []
        if not isinstance(exclusive, bool):
            bounds.append(Bound(sign * Fraction(str(exclusive)), exclusive=True))
        return max(bounds, default=Bound())

    step = Fraction(str(keywords["multipleOf"])) if "multipleOf" in keywords else None
    if integer:
        step = Fraction(step.numerator if step else 1)
    # Of the formats for numbers, this is the one that rules out values which programs use.
    conditions = (Condition("format", "int32"),) if keywords.get("format") == "int32" else ()
    return Variant(
        "number", low=bound("minimum", 1), high=bound("maximum", -1), step=step, conditions=conditions
    )
