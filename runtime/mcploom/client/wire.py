"""Between what callers hold (models, mappings, plain values) and wire dicts."""

import logging
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from mcploom.errors import InvalidResponseError, InvalidValueError
from mcploom.jsonrpc import Wire, describe
from mcploom_protocol.table import Method

logger = logging.getLogger("mcploom.client")

RETRY_KEYS = ("inputResponses", "requestState")
_PLAIN = (str, int, float, bool, type(None))


def to_wire(value: Any, depth: int = 2) -> Any:
    """Converts the protocol's models near the top of a value. Arguments are left to the JSON writer."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, dict | Mapping):
        if not depth:
            return value if type(value) is dict else dict(value)
        return {key: to_wire(child, depth - 1) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [to_wire(child, depth - 1) for child in value] if depth else value
    if hasattr(value, "to_wire"):
        return value.to_wire()
    try:
        return to_jsonable_python(value, inf_nan_mode="constants")
    except (PydanticSerializationError, ValueError) as error:
        raise InvalidValueError(f"The value cannot be written as JSON: {error}") from None


def parse_result(method: Method, result: Wire) -> Any:
    """The result as a model. A list's malformed entries are taken out of `result`."""
    try:
        return method.parse_result(result)
    except ValidationError as error:
        faults = {fault["loc"][:2]: fault for fault in error.errors(include_input=False)}
        if not all(len(place) == 2 and place[0] == method.items for place in faults):
            raise InvalidResponseError(
                f"The answer to {method.name} is malformed: {describe(error)}"
            ) from None
    assert method.items is not None
    entries = result[method.items]
    for (_, index), fault in faults.items():
        where = ".".join(map(str, fault["loc"][2:])) or "the entry"
        warn_dropped(method.name, entries[index], f"{where}: {fault['msg']}")
    result[method.items] = [each for index, each in enumerate(entries) if (method.items, index) not in faults]
    return method.parse_result(result)


def warn_dropped(method: str, entry: Any, why: object) -> None:
    name = entry.get("name", entry) if isinstance(entry, dict) else entry
    logger.warning("Left the malformed entry %.100r out of %s: %.300r", name, method, str(why))
