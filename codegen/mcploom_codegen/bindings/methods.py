"""What the templates need of a method: its row in the table, and the signatures of its stub and skeleton."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mcploom_codegen.models import Method
from mcploom_codegen.models.derive import INPUT_REQUIRED
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.classes import Definition, Field
from mcploom_codegen.pipeline.names import python_names, unique
from mcploom_codegen.pipeline.render import literal
from mcploom_codegen.pipeline.shapes import Types, ref

# What stubs have beside a method's own names: their options, and the attributes of the runtime's client.
_RESERVED_PARAMETERS = (
    "self",
    "options",
    "given",
    "cast",
    "timeout",
    "max_duration",
    "on_progress",
    "meta",
    "cache",
)
_RESERVED_METHODS = (
    *("methods", "extension", "request", "notify", "listen", "using", "connect", "close", "aclose"),
    *("revision", "instructions", "server_info", "server_capabilities"),
    *("bool", "dict", "float", "int", "list", "str"),
)


@dataclass
class MethodView:
    name: str
    python_name: str
    facts: Method
    doc: str
    settings: dict[str, Any]
    """The remaining arguments of the generated `table.Method`."""
    signature: list[str] = field(default_factory=list)
    wire: str = "{}"
    """The expression that makes the params from the stub's parameters."""

    @property
    def returns(self) -> str:
        result = self.facts.result or "None"
        return f"{result} | {INPUT_REQUIRED}" if self.facts.needs_input else result


def method_names(methods: Mapping[str, Method]) -> dict[str, str]:
    """The Python name of each method: `ListToolsRequest` gives `list_tools`."""
    stems: dict[str, str] = {}
    # A request keeps the short name when a notification has the same stem.
    for name, method in sorted(methods.items(), key=lambda item: not item[1].is_request):
        stem = method.definition.removesuffix("Request" if method.is_request else "Notification")
        stems[name] = (
            stem if stem and stem not in stems.values() else unique(method.definition, stems.values())
        )
    names = python_names(stems.values(), _RESERVED_METHODS, "method")
    return {name: names[stems[name]] for name in methods}


def table_row(
    method: Method, module_of: Mapping[str, str], other_results: Mapping[str, str]
) -> dict[str, Any]:
    def path(name: str | None) -> str | None:
        return name and f"{module_of[name]}.{name}"

    asks = {"input_required": path(INPUT_REQUIRED)} if method.needs_input else {}
    return {
        "embedded": method.embedded,
        "items": method.items,
        "cacheable": method.cacheable,
        "needs_input": method.needs_input,
        "capability": tuple(method.capability),
        "name_param": method.name_param,
        "message": path(method.definition),
        "params": path(method.params),
        "result": path(method.result),
        "other_results": asks | dict(other_results),
    }


def add_signature(view: MethodView, types: Types, definitions: Mapping[str, Definition]) -> None:
    """Keywords for the fields of the params, or one model where the params are a union."""
    objects = shapes.objects_in(ref(view.facts.params), types)
    if len(objects) != 1:
        view.signature, view.wire = (
            [f"params: {view.facts.params}"],
            "params.to_wire()" if objects else "params",
        )
        return
    schema = types[objects[0]]
    constants = {
        key: value for key, value in shapes.constants_of(schema).items() if key in schema["required"]
    }
    fields = [each for each in definitions[objects[0]].fields if each.key not in ("_meta", *constants)]
    names = python_names((each.key for each in fields), _RESERVED_PARAMETERS)
    required = [each for each in fields if each.required]
    # The schema sorts fields by name, so their order says nothing, and only a lone one can be positional.
    positional = required + [each for each in fields if each.key == "arguments" and not each.required]
    positional = positional if len(required) == 1 else []
    keywords = [each for each in fields if each not in positional]
    view.signature = [_parameter(names[each.key], each) for each in positional]
    view.signature += ["*"] * bool(keywords) + [_parameter(names[each.key], each) for each in keywords]
    entries = [f"{literal(key)}: {literal(value)}" for key, value in constants.items()]
    entries += [f"{literal(each.key)}: {names[each.key]}" for each in fields]
    view.wire = "{" + ", ".join(entries) + "}"
    if len(required) < len(fields):
        nulls = (literal(each.key) for each in required if each.nullable)
        view.wire = f"given({', '.join((view.wire, *nulls))})"


def _parameter(name: str, field: Field) -> str:
    if field.required:
        return f"{name}: {field.argument_hint}"
    return f"{name}: {field.argument_hint}{'' if field.nullable else ' | None'} = None"
