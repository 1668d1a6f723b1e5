"""JSON-RPC messages: from bytes to wire dicts and back, with nothing changed on the way."""

import math
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, TypeGuard

import orjson
from pydantic_core import (
    PydanticSerializationError,
    SchemaSerializer,
    ValidationError,
    core_schema,
    from_json,
    to_json,
)

from mcploom.errors import InvalidRequestError, InvalidValueError, LimitError, ParseError, ProtocolError
from mcploom.limits import Limits

Wire: TypeAlias = dict[str, Any]
RequestId: TypeAlias = str | int
Kind: TypeAlias = Literal["request", "notification", "response"]

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_PARSER_DEPTH = 200
# Legal inside a JSON string, yet some peers split lines on them.
_LINE_BREAKS = [(char, char.encode(), b"\\u%04x" % ord(char)) for char in "\x85\u2028\u2029"]
_SEARCHABLE = 32 * 1024
# Listing a validation error takes about a kilobyte for each fault.
_MOST_LISTED = 10_000

_ANYTHING = SchemaSerializer(core_schema.any_schema(), {"ser_json_inf_nan": "constants"})


def decode(data: bytes, limits: Limits) -> Any:
    """Parses one message. Raises `ParseError`."""
    if len(data) > _SEARCHABLE and (value := _decode_long_strings(data, limits)) is not None:
        return value
    try:
        value = from_json(data.removeprefix(_BYTE_ORDER_MARK), allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep(min(limits.max_depth, _PARSER_DEPTH)) from None
        raise ParseError(f"The message is not valid UTF-8 JSON: {error}") from None
    if limits.max_depth < _PARSER_DEPTH and is_deeper(value, limits.max_depth):
        raise _too_deep(limits.max_depth)
    return value


def _decode_long_strings(data: bytes, limits: Limits) -> Any:
    """Orjson reads text twice as fast but rounds huge integers, so it serves where that is cheap to see."""
    middle = len(data) // 2
    if data.count(b'":', middle, middle + 2048) > data.count(b'\\":', middle, middle + 2048):
        return None
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    nodes = _few_nodes(value, len(data))
    if nodes is None or any(type(each) is float and abs(each) >= 2**63 for each in nodes):
        return None
    return None if is_deeper(value, min(limits.max_depth, _PARSER_DEPTH)) else value


def _too_deep(limit: int) -> ParseError:
    return ParseError(f"The message is nested deeper than the limit of {limit} levels (Limits.max_depth)")


def too_large(limits: Limits) -> str:
    return (
        f"The message is larger than the limit of {limits.max_message_size} bytes (Limits.max_message_size)"
    )


def is_deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        nested = [each for each in level if isinstance(each, dict | list)]
        if not nested:
            return False
        level = [child for each in nested for child in (each.values() if isinstance(each, dict) else each)]
    return True


def dump(value: Any) -> bytes:
    """Writes a wire value as JSON on one line. Raises `InvalidValueError` for what JSON cannot carry."""
    try:
        data = orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    except TypeError:
        # An integer past 64 bits, or a model.
        value, data = _dump_unusual(value)
    nodes = _few_nodes(value, len(data)) if len(data) > _SEARCHABLE else None
    # NaN has been written as null.
    if nodes is not None or b"null" in data:
        require_finite(value)
    if nodes is not None or not data.isascii():
        texts = nodes and [each for each in nodes if isinstance(each, str) and not each.isascii()]
        for char, raw, escaped in _LINE_BREAKS:
            if raw[-1] in data if texts is None else any(char in each for each in texts):
                data = data.replace(raw, escaped)
    return data


def _dump_unusual(value: Any) -> tuple[Any, bytes]:
    try:
        return (plain := plain_data(value)), to_json(plain, inf_nan_mode="null")
    except InvalidValueError:
        raise
    except (PydanticSerializationError, ValueError) as error:
        raise InvalidValueError(f"The value cannot be written as JSON: {error}") from None


def plain_data(value: Any) -> Any:
    """Makes dicts and lists of models and the like. Raises pydantic's errors, or `InvalidValueError`."""
    plain = _ANYTHING.to_python(value, mode="json", by_alias=True)
    # In a field of any type, a model's own serializer has turned NaN into None.
    if b"null" in to_json(plain):
        require_finite(_ANYTHING.to_python(value, by_alias=True))
    return plain


def require_finite(value: Any) -> None:
    if (path := _find_non_finite(value)) is not None:
        raise InvalidValueError(f"{location(path)} is NaN or infinite, which JSON cannot carry")


def _few_nodes(value: Any, size: int) -> list[Any] | None:
    """All that is in a value of mostly long strings, which is then quicker to look through than its JSON."""
    nodes = [value]
    for node in nodes:
        if isinstance(node, dict | list | tuple):
            if len(nodes) + len(node) > size // 1024:
                return None
            nodes += [*node, *node.values()] if isinstance(node, dict) else node
    return nodes


def _find_non_finite(value: Any) -> list[str | int] | None:
    if isinstance(value, float):
        return None if math.isfinite(value) else []
    if isinstance(value, (dict, list, tuple)):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if type(child) is not str and (path := _find_non_finite(child)) is not None:
                return [key, *path]
    return None


def encode(message: Any, limits: Limits) -> bytes:
    """Writes one message on one line. Raises `InvalidValueError` or `LimitError`."""
    return within_size(dump(message), limits)


def within_size(data: bytes, limits: Limits) -> bytes:
    if len(data) > limits.max_message_size:
        raise LimitError(too_large(limits))
    return data


def is_id(value: object) -> TypeGuard[RequestId]:
    return type(value) is int or type(value) is str


def classify(message: Any) -> Kind:
    """Checks a decoded message's envelope. Raises `InvalidRequestError`."""
    if type(message) is not dict:
        raise InvalidRequestError("A message must be a JSON object")
    if message.get("jsonrpc") != "2.0":
        raise InvalidRequestError('A message must have "jsonrpc": "2.0"')
    if "method" not in message:
        if "result" in message or "error" in message:
            return "response"
        raise InvalidRequestError("A message must have a method, a result or an error")
    if type(message["method"]) is not str:
        raise InvalidRequestError("The method must be a string")
    if "id" not in message:
        return "notification"
    if not is_id(message["id"]):
        raise InvalidRequestError("A request's id must be a string or an integer")
    return "request"


def id_of(message: Any) -> RequestId | None:
    found = message.get("id") if type(message) is dict else None
    return found if is_id(found) else None


def salvage_id(data: bytes) -> RequestId | None:
    """The id at the start of a message too large or deep to read, so that its call can fail at once."""
    try:
        start = from_json(data[:160], allow_partial=True)
    except ValueError:
        return None
    # The last member may have been cut short.
    return id_of(start) if type(start) is dict and list(start)[-1:] != ["id"] else None


def request(id: RequestId | None, method: str, params: Wire | None) -> Wire:
    """A request or, with no id, a notification."""
    message: Wire = {"jsonrpc": "2.0"} if id is None else {"jsonrpc": "2.0", "id": id}
    message["method"] = method
    if params:
        message["params"] = params
    return message


def response(id: RequestId, result: Any) -> Wire:
    return {"jsonrpc": "2.0", "id": id, "result": result}


def spliced_response(id: RequestId, result: bytes) -> bytes:
    """Takes a result that is already JSON, so that a list is written once for all its callers."""
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (dump(id), result)


def error_response(id: RequestId | None, error: ProtocolError) -> Wire:
    # MCP leaves out an id that could not be read, where plain JSON-RPC writes null.
    known = {} if id is None else {"id": id}
    return {"jsonrpc": "2.0", **known, "error": error.to_wire()}


def location(path: Iterable[str | int]) -> str:
    """A place in a value, such as `items[2].price`."""
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return text.removeprefix(".") or "the value"


def describe(error: ValidationError, most: int = 5, under: tuple[str, ...] = ()) -> str:
    """A validation error on one line. It names places and leaves out the values, which may be secret."""
    if error.error_count() > _MOST_LISTED:
        return f"{location(under)}: {error.error_count()} members do not fit"
    faults = error.errors(include_url=False, include_context=False, include_input=False)
    text = "; ".join(f"{location(under + fault['loc'])}: {fault['msg']}" for fault in faults[:most])
    return text if len(faults) <= most else f"{text}; and {len(faults) - most} more"
