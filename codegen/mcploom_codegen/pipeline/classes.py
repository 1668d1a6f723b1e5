"""Pydantic classes for types in normal form.

datamodel-code-generator writes the declarations. It costs about a millisecond a field and most types recur,
within a schema and between revisions, so it is given each distinct type once; libcst then reads them back.
"""

import json
import warnings
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import libcst as cst
from datamodel_code_generator import DataModelType, InputFileType, LiteralType, PythonVersion, generate

from . import shapes
from .names import pascal_case, python_names
from .shapes import Schema, Types, is_object, name_of

_SLOT = "Slot"
_READ_ONLY = {"list": "Sequence", "dict": "Mapping"}


@dataclass
class Field:
    key: str
    """The name on the wire."""
    name: str
    required: bool
    """Whether a caller has to give it."""
    nullable: bool
    """Whether null is a legal value, and so differs from absence."""
    doc: str
    hint: str = ""
    """The type of its values, without the `None` that stands for absence."""
    argument_hint: str = ""
    """The same for a parameter, which takes any sequence or mapping."""
    declaration: str = ""
    """The line of the class body."""


@dataclass
class Definition:
    """A class, or an alias with the single field `value`."""

    name: str
    doc: str
    fields: list[Field]
    is_class: bool
    is_recursive: bool = False

    @property
    def optional_nulls(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.fields if each.nullable and not each.required)


@dataclass
class Module:
    """What `templates/bindings/_classes.jinja` needs to write some types."""

    definitions: dict[str, Definition] = field(default_factory=dict)
    """In an order that Python can run."""
    has_cycles: bool = False
    tags: dict[str, str] = field(default_factory=dict)
    """Generic aliases that mark a union as tagged, with the field that holds the tag."""


_Use: TypeAlias = tuple[Field, list[tuple[str, str]]]
"""A field, and the text for each slot of its type: in a declaration, and in a hint."""


class ClassWriter:
    """Call `add` for each module, then `write` once: it fills in their hints and declarations."""

    def __init__(self) -> None:
        self._wanted: dict[tuple[str, bool], list[_Use]] = {}

    def add(self, types: Types, docs: Mapping[str, str], imported: Types | None = None) -> Module:
        """`docs` is by subject, `Type` or `Type.key`. `imported` are types that another module defines."""
        known = ChainMap(dict(types), dict(imported or {}))
        module = Module()
        for name in _definition_order(types):
            schema = types[name]
            is_class = is_object(schema)
            ahead = {
                used for used in shapes.references(schema) if used in types and used not in module.definitions
            }
            module.has_cycles |= bool(ahead)
            if is_class:
                fields = self._fields(name, known, docs, module)
            else:
                value = Field("value", "value", True, shapes.accepts_null(schema, known), "")
                fields = [self._want(value, _plain(schema, known, None))]
            is_recursive = bool(ahead) and not is_class
            module.definitions[name] = Definition(name, docs.get(name, ""), fields, is_class, is_recursive)
        return module

    def _fields(self, name: str, types: Types, docs: Mapping[str, str], module: Module) -> list[Field]:
        def tagged(schema: Schema) -> Schema | None:
            members = shapes.alternatives(schema, types)
            tag = shapes.tag_of([shapes.resolve(member, types) for member in members])
            if tag is None:
                return None
            marker = f"By{pascal_case(tag)}"
            attribute, *others = {python_names(shapes.resolve(m, types)["properties"])[tag] for m in members}
            if others or marker in types or module.tags.setdefault(marker, attribute) != attribute:
                return None
            listed = " | ".join(str(name_of(member)) for member in schema.get("anyOf", [schema]))
            return {"slot": (f"{marker}[{listed}]", listed)}

        schema = types[name]
        fields = []
        for key, attribute in python_names(schema["properties"]).items():
            value, required = schema["properties"][key], key in schema["required"]
            plain = _plain(value, types, tagged) | _bounds(value)
            if not required:
                plain["optional"] = True
            elif "const" in value or "fallback" in value:
                plain["default"] = value.get("const", value.get("fallback"))
            must_give = required and "default" not in plain
            nullable = shapes.accepts_null(value, types)
            entry = Field(key, attribute, must_give, nullable, docs.get(f"{name}.{key}", ""))
            fields.append(self._want(entry, plain))
        # Tags first, then what must be given, and metadata last.
        constants = shapes.constants_of(schema)
        return sorted(fields, key=lambda f: (f.key == "_meta", f.key not in constants, not f.required))

    def _want(self, entry: Field, plain: Schema) -> Field:
        slots: list[tuple[str, str]] = []

        def with_slots(schema: Schema) -> Schema:
            """Names and enums are what sets most types apart, so each becomes a numbered placeholder."""
            if "slot" in schema:
                slots.append(schema["slot"])
            elif "enum" in schema:
                slots.append((f"Literal[{', '.join(map(repr, schema['enum']))}]",) * 2)
            else:
                return shapes.map_children(schema, with_slots)
            placeholder = {"type": "string", "customTypePath": f"generated.{_SLOT}{len(slots) - 1}"}
            return shapes.without(schema, "slot", "enum") | placeholder

        self._wanted.setdefault((json.dumps(with_slots(plain)), entry.nullable), []).append((entry, slots))
        return entry

    def write(self) -> None:
        wanted, self._wanted = self._wanted, {}
        if not wanted:
            return
        source = cst.parse_module(_run_generator([json.loads(plain) for plain, _ in wanted]))
        [holder] = (statement for statement in source.body if isinstance(statement, cst.ClassDef))
        groups = list(wanted.values())
        for statement in holder.body.body:
            line = cst.ensure_type(statement, cst.SimpleStatementLine).body[0]
            if isinstance(line, cst.AnnAssign):
                index = int(cst.ensure_type(line.target, cst.Name).value.removeprefix("field"))
                _read_back(line, groups[index], source)


def _read_back(line: cst.AnnAssign, uses: list[_Use], source: cst.Module) -> None:
    def pattern(node: cst.BaseExpression) -> str:
        return source.code_for_node(node.visit(_Pattern()))  # type: ignore[arg-type]

    hint, constraints = _split_annotated(line.annotation.annotation)
    declared = pattern(hint)
    options = [
        source.code_for_node(each.with_changes(comma=cst.MaybeSentinel.DEFAULT)) for each in constraints
    ]
    default = f" = {source.code_for_node(line.value)}" if line.value else ""
    if isinstance(hint, cst.BinaryOperation) and _is_name(hint.right, "None") and not uses[0][0].nullable:
        hint = hint.left
    value = argument = pattern(hint)
    if isinstance(hint, cst.Subscript) and isinstance(hint.value, cst.Name):
        container = hint.value.value
        argument = _READ_ONLY.get(container, container) + value.removeprefix(container)
    for entry, slots in uses:
        annotation = declared.format(*(marked for marked, _ in slots))
        if given := (options if entry.key == entry.name else [f"alias={entry.key!r}", *options]):
            annotation = f"Annotated[{annotation}, Field({', '.join(given)})]"
        entry.declaration = f"{entry.name}: {annotation}{default}"
        entry.hint, entry.argument_hint = (
            each.format(*(bare for _, bare in slots)) for each in (value, argument)
        )


class _Pattern(cst.CSTTransformer):
    """Makes a hint a pattern for `str.format`, with a field for each slot, and shortens `Any | None`."""

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
        number = updated_node.value.removeprefix(_SLOT)
        return cst.parse_expression(f"{{{number}}}") if number.isdigit() else updated_node

    def leave_SimpleString(
        self, original_node: cst.SimpleString, updated_node: cst.SimpleString
    ) -> cst.BaseExpression:
        return updated_node.with_changes(value=updated_node.value.replace("{", "{{").replace("}", "}}"))

    def leave_BinaryOperation(
        self, original_node: cst.BinaryOperation, updated_node: cst.BinaryOperation
    ) -> cst.BaseExpression:
        return updated_node.left if _is_name(updated_node.left, "Any") else updated_node


def _is_name(node: cst.CSTNode, name: str) -> bool:
    return isinstance(node, cst.Name) and node.value == name


def _split_annotated(hint: cst.BaseExpression) -> tuple[cst.BaseExpression, Sequence[cst.Arg]]:
    """The type in `Annotated[type, Field(...)]`, and the keyword arguments of `Field`."""
    if not (isinstance(hint, cst.Subscript) and _is_name(hint.value, "Annotated")):
        return hint, ()
    bare, call = (cst.ensure_type(each.slice, cst.Index).value for each in hint.slice)
    return bare, [each for each in cst.ensure_type(call, cst.Call).args if each.keyword]


def _run_generator(fields: list[Schema]) -> str:
    """One class, with a field for each of these types."""
    holder = {
        "type": "object",
        "properties": {
            f"field{index}": shapes.without(each, "optional") for index, each in enumerate(fields)
        },
        "required": [f"field{index}" for index, each in enumerate(fields) if "optional" not in each],
    }
    with warnings.catch_warnings(action="ignore"):
        source = generate(
            {"$defs": {"Holder": holder}},
            input_file_type=InputFileType.JsonSchema,
            output_model_type=DataModelType.PydanticV2BaseModel,
            target_python_version=PythonVersion.PY_311,
            apply_default_values_for_required_fields=True,
            enum_field_as_literal=LiteralType.All,
            field_constraints=True,
            formatters=[],
            skip_root_model=True,
            strict_nullable=True,
            use_annotated=True,
            use_x_python_type_as_written=True,
        )
    assert isinstance(source, str)
    return source


def _plain(schema: Schema, types: Types, tagged: Any) -> Schema:
    """What the generator is told: structure alone, so that nothing in a schema can steer it."""
    if "$ref" in schema and shapes.resolve(schema, types).get("type") == "null":
        schema = {"type": "null"}  # An alias of None cannot be in a union with None.
    if "$ref" in schema or "anyOf" in schema:
        marked: Schema | None = tagged(schema) if tagged else None
        if marked or "$ref" in schema:
            return marked or {"slot": (name_of(schema),) * 2}
        kinds = {member.get("type") for member in schema["anyOf"] if not shapes.values_of(member)}
        members = (m for m in schema["anyOf"] if m.get("type") != "integer" or "number" not in kinds)
        return {"anyOf": [_plain(member, types, tagged) for member in members]}
    match schema.get("type"):
        case None:
            return {}
        case "number":  # A float alone would turn 1 into 1.0, and round large integers.
            return {"type": "number", "x-python-type": "int | float"}
        case "array":
            return {"type": "array", "items": _plain(schema["items"], types, tagged)}
        case "object":
            values = _plain(schema["additionalProperties"], types, tagged)
            return {"type": "object", "additionalProperties": values}
        case "null":
            return {"type": "string", "x-python-type": "None"}
    return {key: schema[key] for key in ("type", "const", "enum") if key in schema}


def _bounds(schema: Schema) -> Schema:
    return {key: schema[key] for key in shapes.BOUNDS if key in schema}


def _definition_order(types: Types) -> Iterable[str]:
    """Each type after those that it uses. In a cycle, aliases wait for the classes that they name."""
    placed: dict[str, None] = {}
    waiting: list[str] = []
    for name in shapes.reachable(sorted(types), types):
        waiting.append(name)
        for each in list(waiting):
            used = (used for used in shapes.references(types[each]) if used in types)
            if is_object(types[each]) or all(used in placed for used in used):
                placed[each] = None
                waiting.remove(each)
    return [*placed, *waiting]
