"""An interface as pieces of Python source: its classes, and the signature and docstring of each method."""

import inspect
import json
import math
import textwrap
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

import libcst as cst

from mcploom_codegen.errors import InputError
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.classes import ClassWriter
from mcploom_codegen.pipeline.render import LINE_LENGTH, literal
from mcploom_codegen.pipeline.shapes import Schema, Types
from mcploom_codegen.typed.interface import Interface, Operation, Parameter

_FRAMES_PER_CLASS = 30
_SAFE_DEPTH = 30
_HINTS = "_Hints"
_DOCSTRING_WIDTH = LINE_LENGTH - 16
_SCALARS = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


@dataclass
class Method:
    operation: Operation
    parameters: list[str]
    """Each as a `def` declares it."""
    result: str | None
    """The type of a structured result."""
    doc: str
    nullable: list[str]
    """The wire names of the arguments that may be null."""


class Source:
    """`prefix` goes before the name of a class in a signature: the module that holds it, with its dot."""

    def __init__(self, interface: Interface, prefix: str = "") -> None:
        self._types = interface.classes.types
        depth = _depth(self._types)
        self.recursion_limit = 1000 + depth * _FRAMES_PER_CLASS if depth > _SAFE_DEPTH else None
        """What the generated module has to raise Python's limit to, if anything."""
        # The class writer gives the hints of fields, so each type that a signature needs becomes one.
        wanted = {_identity(schema): schema for schema in _signature_types(interface)}
        fields = {f"hint{index}": json.loads(identity) for index, identity in enumerate(wanted)}
        writer = ClassWriter()
        try:
            self.module = writer.add(_with_tags_to_give(interface), _field_docs(interface))
            holder = {_HINTS: {"type": "object", "properties": fields, "required": [*fields]}}
            written = writer.add(holder, {}, self._types).definitions[_HINTS].fields
            writer.write()
            self._hints = {_identity(fields[f.key]): _prefixed(f.hint, prefix, self._types) for f in written}
        except RecursionError:
            raise InputError("a schema is nested too deeply to write as Python types") from None

    def client_method(self, operation: Operation) -> Method:
        """What the caller leaves out is not sent, so the server's defaults are only described."""
        defaults = ["UNSET" if self._is_nullable(each) else "None" for each in operation.parameters]
        return self._method(operation, defaults)

    def handler_method(self, operation: Operation) -> Method:
        """A default of the schema becomes the parameter's, if it is a plain value of the right type."""
        defaults = [
            literal(each.schema["default"])
            if self._has_plain_default(each.schema)
            else "UNSET"
            if self._is_nullable(each)
            else "None"
            for each in operation.parameters
        ]
        return self._method(operation, defaults)

    def _method(self, operation: Operation, defaults: list[str]) -> Method:
        pairs = list(zip(operation.parameters, defaults, strict=True))
        return Method(
            operation,
            parameters=[self._declaration(parameter, default) for parameter, default in pairs],
            result=None if operation.result is None else self._hints[_identity(operation.result)],
            doc=_method_doc(operation, pairs),
            nullable=[
                each.key for each in operation.parameters if each.key is not None and self._is_nullable(each)
            ],
        )

    def _declaration(self, parameter: Parameter, default: str) -> str:
        hint = self._hints[_identity(parameter.schema)]
        if parameter.required:
            return f"{parameter.name}: {hint}"
        if default == "None" and not self._is_nullable(parameter):
            hint += " | None"
        elif default == "UNSET" and hint != "Any":
            hint = (
                hint.removesuffix(" | None") + " | Unset | None"
                if hint.endswith(" | None")
                else f"Unset | {hint}"
            )
        return f"{parameter.name}: {hint} = {default}"

    def _is_nullable(self, parameter: Parameter) -> bool:
        return shapes.accepts_null(parameter.schema, self._types)

    def _has_plain_default(self, schema: Schema) -> bool:
        default = schema.get("default", ...)
        kinds = [kind for kind, classes in _SCALARS.items() if type(default) in classes]
        return (
            bool(kinds)
            and _is_finite(default)
            and any(
                shapes.is_any(each)
                or (each.get("type") in kinds and default in (shapes.values_of(each) or [default]))
                for each in shapes.alternatives(schema, self._types)
            )
        )


def _depth(types: Types) -> int:
    """A bound on the longest chain of types, each inside the last."""
    depths: dict[str, int] = {}
    in_cycles: list[str] = []
    for name in shapes.reachable(types, types):
        used = list(shapes.references(types[name]))
        in_cycles += [each for each in used if each not in depths and each != name]
        depths[name] = 1 + max((depths.get(each, 0) for each in used), default=0)
    # A walk can take the members of a cycle in any order.
    cycles = (len(shapes.reachable([name], types)) for name in set(in_cycles))
    return max(depths.values(), default=0) + max(cycles, default=0)


def _is_finite(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


def _signature_types(interface: Interface) -> Iterator[Schema]:
    for operation in interface.operations:
        yield from (parameter.schema for parameter in operation.parameters)
        if operation.result is not None:
            yield operation.result


def _with_tags_to_give(interface: Interface) -> dict[str, Schema]:
    """The types, with no default for a constant wherever a value without it could be read as having it."""
    types = dict(interface.classes.types)
    doubtful: list[str] = []

    def look(schema: Schema) -> Schema:
        members = [shapes.resolve(each, types) for each in shapes.alternatives(schema, types)]
        objects = [each for each in members if each.get("type") == "object" or shapes.is_any(each)]
        arrays = [each for each in members if each.get("type") == "array"]
        if len(arrays) > 1 or (len(objects) > 1 and not shapes.tag_of(objects)):
            doubtful.extend(shapes.references(schema))
        return shapes.map_children(schema, look)

    for schema in (*types.values(), *_signature_types(interface)):
        look(schema)
    for name in filter(lambda name: shapes.is_object(types[name]), shapes.reachable(doubtful, types)):
        constants = shapes.constants_of(types[name])
        fields = types[name]["properties"]
        enums = {
            key: shapes.without(fields[key], "const") | {"enum": [value]} for key, value in constants.items()
        }
        types[name] = types[name] | {"properties": fields | enums}
    return types


def _identity(schema: Schema) -> str:
    """Equal for schemas that have the same hint."""
    return json.dumps(shapes.without(schema, "default", "format", "pattern", *shapes.BOUNDS), sort_keys=True)


def _prefixed(hint: str, prefix: str, classes: Container[str]) -> str:
    class Prefix(cst.CSTTransformer):
        def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
            return (
                cst.parse_expression(prefix + updated_node.value)
                if updated_node.value in classes
                else updated_node
            )

    return cst.parse_module(hint).visit(Prefix()).code if prefix else hint


def _field_docs(interface: Interface) -> dict[str, str]:
    docs = dict(interface.classes.docs)
    for name, schema in interface.classes.types.items():
        for key, value in schema.get("properties", {}).items():
            if key not in schema["required"]:
                docs[f"{name}.{key}"] = _with_default(docs.get(f"{name}.{key}", ""), value)
    return docs


def _with_default(text: str, schema: Schema) -> str:
    if schema.get("default") is None or "default" in text.lower():
        return text
    stop = "" if text[-1:] in ".!?:" else "."
    return f"{text}{stop} Default: {schema['default']!r}.".lstrip()


def _method_doc(operation: Operation, parameters: list[tuple[Parameter, str]]) -> str:
    lines = []
    for parameter, default in parameters:
        text = parameter.description
        if default in ("None", "UNSET") and not parameter.required:
            text = _with_default(text, parameter.schema)
        if parameter.key is not None and _letters(parameter.key) != _letters(parameter.name):
            text = f"{parameter.key!r} on the wire. {text}"
        if text:
            first, *rest = f"{parameter.name}: {text}".splitlines()
            lines += _wrapped(first, "    ")
            lines += [each for line in rest for each in _wrapped(line, "        ")]
    summary = inspect.cleandoc(operation.description) or f"The {operation.label}."
    return "\n".join([summary, "", "Args:", *lines] if lines else [summary])


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _wrapped(line: str, indent: str) -> list[str]:
    return textwrap.wrap(
        line.strip(),
        _DOCSTRING_WIDTH,
        initial_indent=indent,
        subsequent_indent="        ",
        break_long_words=False,
        break_on_hyphens=False,
    )
