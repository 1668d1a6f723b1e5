"""What a contract offers, as operations with Python names and types in normal form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from mcploom.errors import DefinitionError
from mcploom.uritemplate import URITemplate
from mcploom_codegen.contracts import Contract, Wire
from mcploom_codegen.errors import InputError
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.names import pascal_case, snake_case, unique
from mcploom_codegen.pipeline.normalise import Normaliser
from mcploom_codegen.pipeline.shapes import Schema
from mcploom_codegen.typed.class_names import Classes, rename_classes

Kind: TypeAlias = Literal["tools", "prompts", "resources", "resourceTemplates"]

STRING: Schema = {"type": "string"}
# A method or parameter with one of these names would hide something that the code around it uses.
_TYPES = {"bool", "dict", "float", "int", "list", "str"}
RESERVED_PARAMETERS = _TYPES | {"self", "ctx", "models"}
RESERVED_METHODS = _TYPES | {"client", "with_options", "add_to", "models", "serves", "abstractmethod"}
RESERVED_CLASSES = {"GetPromptResult", "ReadResourceResult", "ToolResult", "Unset", "UNSET"}
RESERVED_CLASSES |= {"TypedClient", "SyncTypedClient", "Discriminator"}


@dataclass
class Parameter:
    key: str | None
    """The name on the wire. None for the one that holds the arguments which the schema does not name."""
    schema: Schema
    required: bool
    description: str = ""
    name: str = ""


@dataclass
class Operation:
    kind: Kind
    key: str
    """A tool's or prompt's name, a resource's URI, or a URI template."""
    description: str
    parameters: list[Parameter]
    result: Schema | None = None
    """The type of a tool's structured result, without the object around a lone `result`."""
    is_wrapped: bool = False
    name: str = ""

    @property
    def label(self) -> str:
        return label(self.kind, self.key)

    @property
    def wire_names(self) -> dict[str, str | None]:
        """The keywords that are spelt otherwise on the wire."""
        return {each.name: each.key for each in self.parameters if each.name != each.key}


def label(kind: str, key: str) -> str:
    noun = {"tools": "tool", "prompts": "prompt"}.get(kind, "resource")
    return f"{noun} {key!r}"


@dataclass(frozen=True)
class Names:
    """The Python names that one operation has had so far."""

    method: str
    parameters: Mapping[str | None, str] = field(default_factory=dict)


class Interface:
    """The same contract gives the same interface, in whatever order its server lists things.

    `kept` holds names by kind and key that must not move, and `reserved` names that are in use already.
    """

    def __init__(
        self,
        contract: Contract,
        *,
        kept: Mapping[tuple[str, str], Names] | None = None,
        reserved: Iterable[str] = (),
    ) -> None:
        reserved = set(reserved)
        self._normaliser = Normaliser(titles=True, reserved=RESERVED_CLASSES | reserved)
        self._roots: dict[str, str] = {}
        self.warnings = self._normaliser.warnings
        wire = contract.to_wire()
        entries = [(self._tool(tool), tool["name"]) for tool in wire["tools"]]
        entries += [(_prompt(prompt), prompt["name"]) for prompt in wire["prompts"]]
        for each in wire["resourceTemplates"]:
            try:
                entries.append((_template(each), _text(each, "name") or each["uriTemplate"]))
            except DefinitionError:
                self._normaliser.warn(
                    each["uriTemplate"], "it is not an RFC 6570 template, so it is left out"
                )
        for each in wire["resources"]:
            resource = Operation("resources", each["uri"], _description(each), [])
            entries.append((resource, _text(each, "name") or each["uri"]))
        self.operations = [operation for operation, _ in entries]
        _name_operations(entries, kept or {}, RESERVED_METHODS | reserved)
        self.classes = self._tidy_classes(RESERVED_CLASSES | reserved)

    def _tool(self, tool: Wire) -> Operation:
        stem = pascal_case(tool["name"], "Tool")
        operation = Operation("tools", tool["name"], _description(tool), [])
        try:
            if (document := tool.get("inputSchema")) is not None:
                operation.parameters = self._parameters(document, self._add(document, stem, "Arguments"))
            if (document := tool.get("outputSchema")) is not None:
                operation.result = self._add(document, stem, "Result")
                root = shapes.resolve(operation.result, self._normaliser.types)
                if [*root.get("properties", ())] == root.get("required") == ["result"]:
                    operation.result, operation.is_wrapped = root["properties"]["result"], True
        except RecursionError:
            raise InputError(f"a schema of the {operation.label} is nested too deeply") from None
        return operation

    def _add(self, document: Any, stem: str, role: str) -> Schema:
        if isinstance(document, bool):
            self._normaliser.warn(stem + role, f"the schema is {str(document).lower()}, so its type is any")
        schema = self._normaliser.add(_with_sorted_keys(document), stem + role)
        for name in shapes.references(schema):
            if name.startswith(stem + role):
                self._roots[name] = stem
        return schema

    def _parameters(self, document: Any, root: Schema) -> list[Parameter]:
        """One for each property. Where the arguments are a union of objects, those of all its members."""
        types, descriptions = self._normaliser.types, self._normaliser.descriptions
        members = shapes.alternatives(root, types)
        objects = [shapes.resolve(member, types) for member in members]
        found: dict[str, list[Parameter]] = {}
        for member, schema in zip(members, objects, strict=True):
            for key, value in schema.get("properties", {}).items():
                text = descriptions.get(f"{shapes.name_of(member)}.{key}", "")
                if "not" not in value:
                    found.setdefault(key, []).append(Parameter(key, value, key in schema["required"], text))
        parameters = [_merged(versions, len(objects)) for versions in found.values()]
        parameters.sort(key=lambda each: (not each.required, each.key))
        rest = shapes.union(schema.get("additionalProperties", {}) for schema in objects)
        if "not" not in rest and (not shapes.is_any(rest) or _invites_more(document)):
            others = {"type": "object", "additionalProperties": rest}
            parameters.append(
                Parameter(None, others, False, "Further arguments, by their names on the wire.")
            )
        return parameters

    def _tidy_classes(self, reserved: set[str]) -> Classes:
        parameters = [each for operation in self.operations for each in operation.parameters]
        used = [each.schema for each in parameters] + [each.result or {} for each in self.operations]
        classes, renamed = rename_classes(self._normaliser, self._roots, used, reserved)
        for parameter in parameters:
            parameter.schema = shapes.rename(parameter.schema, renamed.__getitem__)
        for operation in self.operations:
            operation.result = operation.result and shapes.rename(operation.result, renamed.__getitem__)
        return classes


def _merged(versions: Sequence[Parameter], members: int) -> Parameter:
    first = versions[0]
    schema = first.schema
    if any(each.schema != schema for each in versions):
        schema = shapes.union(shapes.without(each.schema, "default") for each in versions)
    required = len(versions) == members and all(each.required for each in versions)
    return Parameter(first.key, schema, required, first.description)


def _invites_more(document: Any) -> bool:
    """Whether a schema says that it takes unnamed properties, and does not merely omit to forbid them."""
    if not isinstance(document, dict):
        return bool(document)
    keywords = ("additionalProperties", "patternProperties", "unevaluatedProperties", "propertyNames")
    is_opaque = "properties" not in document and "://" in str(document.get("$ref"))
    return is_opaque or any(document.get(keyword, False) is not False for keyword in keywords)


def _with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_keys(value[key]) for key in sorted(value)}
    return [_with_sorted_keys(each) for each in value] if isinstance(value, list) else value


def _prompt(prompt: Wire) -> Operation:
    parameters = [
        Parameter(each["name"], STRING, each.get("required") is True, _description(each))
        for each in {each["name"]: each for each in prompt.get("arguments") or ()}.values()
    ]
    parameters.sort(key=lambda each: not each.required)
    return Operation("prompts", prompt["name"], _description(prompt), parameters)


def _template(template: Wire) -> Operation:
    """Only the first variable of a `{name}` or a `{+name}` is in every URI that matches."""
    variables = {
        variable.name: Parameter(
            variable.name,
            {"type": "array", "items": STRING} if variable.explode else STRING,
            required=expression.operator in ("", "+") and index == 0,
        )
        for expression in URITemplate(template["uriTemplate"]).expressions
        for index, variable in enumerate(expression.variables)
    }
    parameters = sorted(variables.values(), key=lambda each: not each.required)
    return Operation("resourceTemplates", template["uriTemplate"], _description(template), parameters)


def _description(entry: Wire) -> str:
    return _text(entry, "description") or _text(entry, "title")


def _text(entry: Wire, key: str) -> str:
    value = entry.get(key)
    return value.strip() if isinstance(value, str) else ""


def _name_operations(
    entries: Sequence[tuple[Operation, str]], kept: Mapping[tuple[str, str], Names], reserved: set[str]
) -> None:
    before = [kept.get((operation.kind, operation.key), Names("")) for operation, _ in entries]
    wishes = [
        (title, _method_name(operation.kind, title), names.method)
        for (operation, title), names in zip(entries, before, strict=True)
    ]
    for (operation, _), names, method in zip(entries, before, _assign(wishes, reserved), strict=True):
        operation.name = method
        keywords = [
            (
                each.key,
                "extra" if each.key is None else snake_case(each.key, "argument"),
                names.parameters.get(each.key),
            )
            for each in operation.parameters
        ]
        for parameter, name in zip(operation.parameters, _assign(keywords, RESERVED_PARAMETERS), strict=True):
            parameter.name = name


def _method_name(kind: Kind, title: str) -> str:
    if kind == "tools":
        return snake_case(title, "tool")
    if kind == "prompts":
        name = snake_case(title, "prompt")
        return name if "prompt" in name.split("_") else f"{name}_prompt"
    return f"read_{snake_case(title, 'resource').removeprefix('read_')}"


def _assign(wishes: Sequence[tuple[str | None, str, str | None]], reserved: set[str]) -> list[str]:
    """A unique name for each (wire name, wanted name, kept name). Kept ones go first, then exact ones."""
    names = [kept or "" for _, _, kept in wishes]
    taken = reserved | set(names)
    for index in sorted(range(len(wishes)), key=lambda index: wishes[index][0] != wishes[index][1]):
        if not names[index]:
            names[index] = unique(wishes[index][1], taken)
            taken.add(names[index])
    return names
