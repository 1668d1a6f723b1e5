"""The HTTP headers that mirror a request's body: what a client sends is what a server expects."""

import base64
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from mcploom.errors import HeaderMismatchError, InvalidValueError, SchemaError
from mcploom.jsonrpc import Wire, location
from mcploom.schemas import map_children

VERSION = "mcp-protocol-version"
METHOD = "mcp-method"
NAME = "mcp-name"
SESSION = "mcp-session-id"
ANNOTATION = "x-mcp-header"

Mirrors: TypeAlias = Mapping[str, tuple[str, ...]]
"""For each `Mcp-Param-*` header, in lower case, the path of the argument that it mirrors."""

_TOKEN = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_PLAIN = re.compile(r"(?:[\x21-\x7e](?:[\x20-\x7e]*[\x21-\x7e])?)?")
_LEGAL = re.compile(r"[\t\x20-\x7e]*")
_NUMBER = re.compile(r"-?[0-9]{1,16}(?:\.0*)?")
_PREFIX, _SUFFIX = "=?base64?", "?="
_SAFE_INTEGER = 2**53 - 1


def find_mirrors(input_schema: Wire) -> Mirrors:
    """Reads a tool's `x-mcp-header` annotations. Raises `SchemaError` for one that is not allowed."""
    mirrors: dict[str, tuple[str, ...]] = {}

    def visit(schema: Wire, path: tuple[str, ...] | None) -> None:
        if ANNOTATION in schema:
            name, kinds = schema[ANNOTATION], schema.get("type")
            kinds = [kind for kind in kinds if kind != "null"] if isinstance(kinds, list) else [kinds]
            if not path:
                raise SchemaError(f"{ANNOTATION} {name!r} is not reached through `properties` alone")
            if not isinstance(name, str) or not _TOKEN.fullmatch(name):
                raise SchemaError(f"{ANNOTATION} {name!r} of {location(path)} is not a header name")
            if not kinds or any(kind not in ("string", "integer", "boolean") for kind in kinds):
                raise SchemaError(f"{ANNOTATION} needs {location(path)} to be a string, integer or boolean")
            if mirrors.setdefault(f"mcp-param-{name.lower()}", path) != path:
                raise SchemaError(f"{ANNOTATION} {name!r} is used twice")
        rest = dict(schema)
        if path is not None and isinstance(rest.get("properties"), dict):
            for key, child in rest.pop("properties").items():
                if isinstance(child, dict):
                    visit(child, (*path, key))
        map_children(rest, lambda child: visit(child, None))

    visit(input_schema, ())
    return mirrors


def value_at(arguments: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        arguments = arguments.get(key) if isinstance(arguments, dict) else None
    return arguments


def mirrored(mirrors: Mirrors, arguments: Wire | None) -> dict[str, str]:
    """The `Mcp-Param-*` headers for a call."""
    values = {header: value_at(arguments, path) for header, path in mirrors.items()}
    return {header: encode_value(value) for header, value in values.items() if value is not None}


def encode_value(value: object) -> str:
    text = _as_text(value)
    if _PLAIN.fullmatch(text) and not _is_wrapped(text):
        return text
    return _PREFIX + base64.b64encode(text.encode()).decode() + _SUFFIX


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int) and abs(value) > _SAFE_INTEGER:
        raise InvalidValueError(f"{value} is too large for an argument that is mirrored in a header")
    return str(value)


def _is_wrapped(text: str) -> bool:
    return text.startswith(_PREFIX) and text.endswith(_SUFFIX, len(_PREFIX))


def check_header(name: str, header: bytes | None, value: object) -> None:
    """Raises `HeaderMismatchError` unless the header says what the body says."""
    if header is None:
        if value is not None:
            raise HeaderMismatchError(f"The {name} header is missing")
        return
    text = header.decode("latin-1").strip(" \t")
    if not _LEGAL.fullmatch(text):
        raise HeaderMismatchError(f"The {name} header holds characters that need Base64")
    try:
        if _is_wrapped(text):
            text = base64.b64decode(text[len(_PREFIX) : -len(_SUFFIX)], validate=True).decode()
    except ValueError:
        raise HeaderMismatchError(f"The {name} header is not valid Base64 of UTF-8") from None
    if isinstance(value, bool) or not isinstance(value, int | float):
        same = value is not None and text == _as_text(value)
    else:
        same = _NUMBER.fullmatch(text) is not None and int(text.partition(".")[0]) == value
    if not same:
        raise HeaderMismatchError(f"The {name} header does not match the request's body")
