"""Tightens a pydantic core schema, so that validating changes no value and drops no key.

Pydantic's own strict mode would also refuse a dict for a model, or an ISO string for a date.
"""

import re
from collections.abc import Callable
from typing import Any

from pydantic_core import PydanticCustomError, core_schema

_SCALARS = ("int", "float", "bool")
_MOMENTS = ("date", "time", "datetime", "timedelta")
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")
_NUMBER = re.compile(r"\s*[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?\s*")
_RECORDS = ("model", "dataclass", "typed-dict")
# Where other schemas lie. Not `keys_schema`: the keys of a JSON object are text, whatever they stand for.
_CHILDREN = (
    *("schema", "items_schema", "values_schema", "extras_schema", "arguments_schema"),
    *("lax_schema", "strict_schema", "json_schema", "python_schema", "steps", "definitions"),
)


class Tightener:
    def __init__(self, *, for_results: bool = False) -> None:
        self._for_results = for_results
        self.has_record_validators = False
        """Whether it met a validator of a whole record, which pydantic runs again on an instance."""
        self.has_any = False
        self.has_instances = False
        """Whether it met a model or a dataclass, whose instances pydantic passes without a look."""

    def tighten(self, node: Any) -> Any:
        if isinstance(node, list | tuple):
            return type(node)(self.tighten(each) for each in node)
        if not isinstance(node, dict):
            return node
        kind = node.get("type")
        if kind in ("function-before", "function-wrap") and node["schema"]["type"] in _SCALARS + _MOMENTS:
            return node  # Its author has taken charge of what is accepted.
        if _validates_record(node):
            self.has_record_validators = True
            if self._for_results:
                return self.tighten(node["schema"] | {key: node[key] for key in node.keys() & {"ref"}})
        node = {key: self.tighten(value) if key in _CHILDREN else value for key, value in node.items()}
        for key in node.keys() & ("fields", "choices"):
            members = node[key]
            named = isinstance(members, dict)
            node[key] = {k: self.tighten(v) for k, v in members.items()} if named else self.tighten(members)
        self.has_any |= kind == "any" or node.get("config", {}).get("extra_fields_behavior") == "allow"
        if kind in _SCALARS:
            node.setdefault("strict", True)
        if kind == "float":
            node.setdefault("allow_inf_nan", False)
        if kind == "generator":
            # Its items would be checked only once the function reads them.
            node = {key: value for key, value in node.items() if key != "serialization"} | {"type": "list"}
        if node.get("type") in _COLLECTIONS:
            # A report of each fault in a long list takes hundreds of times the memory of the message.
            node["fail_fast"] = True
        if kind in _RECORDS:
            self._close(node)
        if kind in _MOMENTS:
            return _guard({**node, "strict": False}, _refuse_numbers)
        if kind in ("literal", "enum"):
            choices = [getattr(each, "value", each) for each in node.get("expected") or node["members"]]
            if any(each in (0, 1) for each in choices):
                return _guard({**node, "strict": False} if kind == "enum" else node, _keep_apart(choices))
        return node

    def _close(self, record: dict[str, Any]) -> None:
        """Refuses unknown keys, unless the class says what to do with them."""
        self.has_instances |= record["type"] != "typed-dict"
        config = record["config"] = {**record.get("config", {}), "ser_json_inf_nan": "constants"}
        if "extra_fields_behavior" not in config and not record.get("root_model"):
            config["extra_fields_behavior"] = "forbid"
            if record.get("extra_behavior") == "ignore":
                record["extra_behavior"] = "forbid"


def _validates_record(node: dict[str, Any]) -> bool:
    if node.get("type") not in ("function-after", "function-wrap"):
        return False
    return node["schema"]["type"] in ("model", "dataclass") or _validates_record(node["schema"])


def _guard(node: dict[str, Any], check: Callable[[Any], Any]) -> Any:
    ref = node.pop("ref", None)
    return core_schema.no_info_before_validator_function(check, node, ref=ref)


def _refuse_numbers(value: Any) -> Any:
    """Pydantic would read "20300102" as seconds since 1970."""
    if isinstance(value, int | float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        raise PydanticCustomError("string_type", "Input should be ISO 8601 text, as in 2030-01-02T03:04:05Z")
    return value


def _keep_apart(choices: list[Any]) -> Callable[[Any], Any]:
    """Python holds that True equals 1."""
    booleans = [each for each in choices if isinstance(each, bool)]
    others = [each for each in choices if not isinstance(each, bool)]

    def check(value: Any) -> Any:
        if type(value) in (bool, int, float) and value not in (booleans if type(value) is bool else others):
            raise PydanticCustomError("enum", "Input should be one of {choices}", {"choices": str(choices)})
        return value

    return check
