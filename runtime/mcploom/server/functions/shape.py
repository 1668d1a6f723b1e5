"""One Python type on the wire: its JSON Schemas, and exact conversion in both directions."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic._internal import _generate_schema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import PydanticSerializationError, SchemaSerializer, SchemaValidator, ValidationError
from pydantic_core import SchemaError as CoreSchemaError

from mcploom.errors import DefinitionError, InvalidValueError
from mcploom.jsonrpc import Wire, describe
from mcploom.schemas import Validator
from mcploom.server.functions.exact import Tightener
from mcploom.server.functions.portable import portable

_MOST_CACHED = 10_000
_cache: dict[tuple[Any, str], "Shape"] = {}


class _UntitledFields(GenerateJsonSchema):
    """A title that repeats a field's name only costs the model tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Shape:
    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        with _explained(annotation), _standard_typed_dicts():
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            if not self._adapter.pydantic_complete:
                self._adapter.rebuild(_types_namespace=local_names())
            tightener = Tightener()
            self._core = tightener.tighten(self._adapter.core_schema)
            # A model's own prebuilt validator would stand in for the tightened one.
            self.validator = SchemaValidator(self._core, _use_prebuilt=False)
        self.is_open = tightener.has_any
        """Whether some part of a value passes unchecked."""
        self._has_instances = tightener.has_instances
        self._result_validator = self.validator
        if tightener.has_record_validators:
            # Run a second time, they could change the result.
            for_results = Tightener(for_results=True).tighten(self._adapter.core_schema)
            self._result_validator = SchemaValidator(for_results, _use_prebuilt=False)

    @cached_property
    def input_schema(self) -> Wire:
        return self._json_schema("validation")

    @cached_property
    def output_schema(self) -> Wire:
        return self._json_schema("serialization")

    def _json_schema(self, mode: JsonSchemaMode) -> Wire:
        with _explained(self._annotation):
            schema = self._adapter.json_schema(mode=mode, schema_generator=_UntitledFields)
        return portable(schema, is_input=mode == "validation")

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        # Left to itself, pydantic writes NaN as null. Kept as NaN, it is refused when the JSON is written.
        return SchemaSerializer(self._core, {"ser_json_inf_nan": "constants"}, _use_prebuilt=False)

    @cached_property
    def _output_validator(self) -> Validator:
        return Validator(self.output_schema)

    def dump(self, value: Any) -> Any:
        """The wire form of a value that fits the type. Raises `InvalidValueError`, which says where."""
        try:
            wire = self._write(self._result_validator.validate_python(value, by_name=True))
        except ValidationError as error:
            raise InvalidValueError(describe(error)) from None
        if self._has_instances:
            self._output_validator.check(wire)
        return wire

    def _write(self, value: Any) -> Any:
        try:
            return self._serializer.to_python(value, mode="json", by_alias=True, warnings=False)
        except (PydanticSerializationError, ValueError) as error:
            raise unwritable(error) from error


def shape_of(annotation: Any) -> Shape:
    """Shared between all parameters of one type, which is what makes a large server start quickly."""
    # Unions and literals that differ in order alone are equal.
    key = (annotation, repr(annotation))
    try:
        shape = _cache.get(key)
    except TypeError:
        return Shape(annotation)
    if shape is None:
        if len(_cache) >= _MOST_CACHED:
            _cache.clear()
        shape = _cache[key] = Shape(annotation)
    return shape


def unwritable(error: Exception) -> InvalidValueError:
    """Pydantic's message may quote the value, or an exception from the author's serializer."""
    if str(error).startswith("Unable to serialize unknown type"):
        return InvalidValueError(str(error))
    return InvalidValueError("it cannot be written as JSON")


def local_names() -> Mapping[str, Any]:
    """What the functions that are registering a handler have defined, which its annotations may name."""
    names: dict[str, Any] = {}
    frame: Any = sys._getframe(1)
    while frame is not None:
        is_ours = frame.f_globals.get("__name__", "").startswith("mcploom.")
        if not is_ours and frame.f_locals is not frame.f_globals:
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names


@contextmanager
def _explained(annotation: Any) -> Iterator[None]:
    try:
        yield
    except (PydanticUserError, PydanticUndefinedAnnotation, CoreSchemaError) as error:
        cause = str(getattr(error, "message", error)).partition(". ")[0].partition("\n")[0]
        name = annotation.__name__ if isinstance(annotation, type) else annotation
        raise DefinitionError(f"{name} has no JSON form ({cause})") from None


@contextmanager
def _standard_typed_dicts() -> Iterator[None]:
    """Pydantic refuses Python 3.11's `typing.TypedDict`, which merely forgets its bases' validators."""
    supported = _generate_schema._SUPPORTS_TYPEDDICT
    _generate_schema._SUPPORTS_TYPEDDICT = True
    try:
        yield
    finally:
        _generate_schema._SUPPORTS_TYPEDDICT = supported
