"""A model: mcploom's record of the facts of one revision or extension, and its file format."""

import json
import re
from collections.abc import Container
from dataclasses import asdict, dataclass, field, fields
from datetime import date
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from mcploom_codegen.errors import InputError
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.names import snake_case, unique
from mcploom_codegen.pipeline.shapes import Schema, Types

FORMAT = 1
FORMAT_KEY = "mcploom_model"

DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_EXTENSION = re.compile(r"[A-Za-z]([A-Za-z0-9.-]*[A-Za-z0-9])?/[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")

Side = Literal["client", "server"]


@dataclass
class Method:
    definition: str
    """The type of the whole message, such as CallToolRequest."""
    senders: list[Side]
    params: str
    result: str | None
    """The type of the complete result. None for a notification."""
    embedded: bool = False
    items: str | None = None
    """The key of the list that is paged."""
    cacheable: bool = False
    needs_input: bool = False
    assumed: list[str] = field(default_factory=list)
    """Which of `senders` and `result` the schema does not state, until an overlay confirms them."""
    capability: list[str] = field(default_factory=list)
    name_param: str | None = None

    @property
    def is_request(self) -> bool:
        return self.result is not None


@dataclass
class Source:
    url: str | None
    sha256: str


@dataclass
class Model:
    name: str
    """The date of a revision, or the identifier of an extension."""
    kind: Literal["revision", "extension"]
    source: Source
    methods: dict[str, Method]
    errors: dict[str, int]
    types: dict[str, Schema]
    """In the normal form of `pipeline.shapes`. A required field's `fallback` is its value when absent."""
    inline: list[str] = field(default_factory=list)
    """The types that had no name in the schema."""
    core: list[str] = field(default_factory=list)
    """For an extension: the types that it takes from the core protocol."""
    deprecated: list[str] = field(default_factory=list)
    """Subjects: `Type` or `Type.key`."""
    renamed: list[tuple[str, str]] = field(default_factory=list)
    """The earlier name that a type keeps, and the one that its schema gives it."""
    descriptions: dict[str, str] = field(default_factory=dict)
    """The schema's own prose by subject, which is never saved."""

    @property
    def module(self) -> str:
        """The name of its generated subpackage."""
        return f"v{self.name.replace('-', '_')}" if self.kind == "revision" else extension_module(self.name)

    def to_text(self, depth: int = 4, generated: str | None = None) -> str:
        """JSON with a line for each thing down to `depth`, so that it diffs well.

        `generated` marks a copy inside a generated package, which has its overlays applied.
        """
        data = {FORMAT_KEY: FORMAT, "generated": generated or [], **vars(self), "source": asdict(self.source)}
        data["methods"] = {name: _stated(method) for name, method in self.methods.items()}
        data["types"] = dict(sorted(self.types.items()))
        saved = {key: value for key, value in data.items() if value != [] and key != "descriptions"}
        parts = (
            f"  {json.dumps(key)}: {_lines(value, 1 if key == 'methods' else depth - 1, '  ')}"
            for key, value in saved.items()
        )
        return "{\n" + ",\n".join(parts) + "\n}\n"

    @staticmethod
    def from_json(data: Any, where: str) -> "Model":
        if data[FORMAT_KEY] != FORMAT:
            raise InputError(
                f"{where} is a model of format {data[FORMAT_KEY]!r}, and this mcploom reads format {FORMAT}: "
                "upgrade mcploom"
            )
        try:
            model = _adapter().validate_python(data)
        except ValidationError as error:
            raise InputError(f"{where} is not a valid model: {first_problem(error)}") from error
        if problem := first_fault(model.types, {*model.types, *model.core}):
            raise InputError(f"{where} is not a valid model: {problem}")
        methods = model.methods.values()
        used = [
            name for method in methods for name in (method.definition, method.params, method.result) if name
        ]
        if missing := sorted(set(used) - model.types.keys() - set(model.core)):
            raise InputError(f"{where} is not a valid model: it uses {missing[0]} and does not define it")
        if illegal := [name for name in (*model.types, *model.errors) if not name.isidentifier()]:
            raise InputError(f"{where} is not a valid model: {illegal[0]!r} is not a type's name")
        if not (is_revision if model.kind == "revision" else is_extension)(model.name):
            raise InputError(f"{where} is not a valid model: {model.name!r} is no name for a {model.kind}")
        if not model.source.sha256.isalnum():
            raise InputError(f"{where} is not a valid model: its sha256 is not a hash")
        return model


def first_fault(types: Types, known: Container[str]) -> str | None:
    """What is wrong with types that a person may have edited."""
    for name, schema in types.items():
        if problem := shapes.fault_in(schema, known, is_named=True):
            return f"{name} {problem}"
    return None


def is_revision(name: str) -> bool:
    try:
        return bool(DATE.fullmatch(name) and date.fromisoformat(name))
    except ValueError:
        return False


def is_extension(name: str) -> bool:
    return bool(_EXTENSION.fullmatch(name))


def is_model(data: Any) -> bool:
    return isinstance(data, dict) and FORMAT_KEY in data


def extension_module(identifier: str) -> str:
    return unique(snake_case(identifier.rpartition("/")[2], "extension"), ())


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"


@cache
def _adapter() -> TypeAdapter[Model]:
    return TypeAdapter(Model)


def _stated(method: Method) -> dict[str, Any]:
    values = {each.name: getattr(method, each.name) for each in fields(method)}
    return {key: value for key, value in values.items() if value or key in ("result", "senders")}


def _lines(value: Any, depth: int, margin: str) -> str:
    flat = json.dumps(value)
    if depth == 0 or not isinstance(value, dict) or (len(flat) < 70 and depth < 3):
        return flat
    inner = margin + "  "
    lines = (f"{inner}{json.dumps(key)}: {_lines(each, depth - 1, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}" if value else "{}"
