"""JSON Schemas that come from users and peers: walking them, and applying them with bounded work."""

import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from mcploom.errors import InvalidValueError, SchemaError
from mcploom.jsonrpc import Wire, is_deeper, location

_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_DATA = {"const", "enum", "default", "examples"}
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_MAX_DEPTH = 200
_TIME_BUDGET = 2.0
_CLOCK_KEYWORD = "x-mcploom-clock"


def map_children(schema: Wire, change: Callable[[Wire], Any]) -> Wire:
    """A copy of `schema` with `change` applied to each schema object directly inside it."""

    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return [visit(each) for each in value]
        return change(value) if isinstance(value, dict) else value

    copy: Wire = {}
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, dict):
            copy[keyword] = {name: visit(child) for name, child in value.items()}
        else:
            copy[keyword] = value if keyword in _DATA else visit(value)
    return copy


class Validator:
    """Applies a schema of draft 4, 6, 7, 2019-09 or 2020-12 (the default). It fetches nothing.

    Only references can make the work grow faster than the sizes of schema and value, so each one
    looks at the clock before it is followed.
    """

    def __init__(self, schema: Wire) -> None:
        import jsonschema_rs

        if is_deeper(schema, _MAX_DEPTH):
            raise SchemaError(f"The schema is nested deeper than the limit of {_MAX_DEPTH} levels")
        self._deadline = 0.0
        self._expired = False
        try:
            self._compiled = jsonschema_rs.validator_for(
                _with_clock(schema),
                offline=True,
                mask="the value",
                keywords={_CLOCK_KEYWORD: self._clock_keyword()},
                pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000),
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise SchemaError(f"The schema cannot be used: {getattr(error, 'message', error)}") from None

    def _clock_keyword(self) -> Any:
        validator = self

        class Clock:
            def __init__(self, *_: Any) -> None: ...

            def validate(self, _: Any) -> None:
                if time.thread_time() > validator._deadline:
                    validator._expired = True
                    raise ValueError("out of time")

        return Clock

    def check(self, value: Any) -> None:
        """Raises `InvalidValueError`, which says where, or `SchemaError` if the work is too much."""
        self._deadline = time.thread_time() + _TIME_BUDGET
        self._expired = False
        fault = None
        try:
            if not self._compiled.is_valid(value) and not self._expired:
                self._compiled.validate(value)
        except ValueError as error:
            fault = _explain(error)
        if self._expired:
            raise SchemaError(f"Applying the schema takes longer than the limit of {_TIME_BUDGET:g} s")
        if fault is not None:
            raise InvalidValueError(fault)


def _with_clock(schema: Wire) -> Wire:
    copy = map_children(schema, _with_clock)
    for keyword in _REFERENCES:
        if isinstance(copy.get(keyword), str) and isinstance(copy.setdefault("allOf", []), list):
            # Generators write the names of generic types as they are, as in `#/$defs/Page[Issue]`.
            address, mark, fragment = copy.pop(keyword).partition("#")
            reference = address + mark + quote(fragment, safe="/$%")
            # Out of time, the first branch holds and the second is never looked at. Every draft has `anyOf`.
            copy["allOf"].append({"anyOf": [{"not": {_CLOCK_KEYWORD: True}}, {keyword: reference}]})
    return copy


def _explain(error: Any) -> str:
    """Where the value is wrong and why, seen through the clock's wrapping."""
    while len(branches := list(getattr(getattr(error, "kind", None), "context", ()))) == 2:
        if _CLOCK_KEYWORD not in branches[0][0].message:
            break
        error = branches[1][0]
    return f"{location(getattr(error, 'instance_path', ()))}: {getattr(error, 'message', error)}"
