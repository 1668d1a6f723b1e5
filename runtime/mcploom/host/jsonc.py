"""JSON with comments and trailing commas, which is how hosts keep their configs."""

import json
import re
from pathlib import Path
from typing import Any

import rapidjson

from mcploom.errors import ConfigError

# How people write comments for hosts that take plain JSON only.
_COMMENT_KEYS = ("//", "_comment", "$comment")


class _Decoder(rapidjson.Decoder):
    def start_object(self) -> Any:
        return []

    def end_object(self, pairs: Any) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            is_comment = key.startswith(_COMMENT_KEYS) and isinstance(value, str)
            if not is_comment and members.setdefault(key, value) != value:
                raise ValueError(f"the key {key!r} appears twice in one object")
        return members


def read(path: Path) -> tuple[str, str]:
    """A file's text, and the encoding that writes it back."""
    try:
        data = path.read_bytes()
        encoding = json.detect_encoding(data)
        return data.decode(encoding), encoding
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}") from None
    except UnicodeError as error:
        raise ConfigError(f"Cannot read {path}: save it as UTF-8 ({error})") from None
    except ValueError as error:
        raise ConfigError(f"Cannot read {str(path)!r}: {error}") from None


def parse(text: str, source: object) -> dict[str, Any]:
    """The object in `text`. A fraction comes as a `Decimal`, so that 3.10 stays as it was written."""
    decoder = _Decoder(
        parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS, number_mode=rapidjson.NM_DECIMAL
    )
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # Only that ends a comment for the parser.
    try:
        document = decoder(text)
    except (ValueError, RecursionError) as error:
        if str(error) == f"Parse error at offset {len(text.encode())}: The document is empty.":
            return {}  # As an editor leaves a new config, or one that is all commented out.
        raise ConfigError(f"Cannot parse {source}: {_by_line(str(error), text)}") from None
    if not isinstance(document, dict):
        raise ConfigError(f"Cannot parse {source}: it must hold a JSON object")
    return document


def _by_line(message: str, text: str) -> str:
    """Turns the parser's byte offset into a line and a column."""
    found = re.fullmatch(r"Parse error at offset (\d+): (.*)", message)
    if not found:
        return message
    before = text.encode()[: int(found[1])].decode(errors="ignore")
    lines, culprit = before.split("\n"), text[len(before) : len(before) + 1]
    # A curly quote or a no-break space is hard to see.
    hint = f" Found {culprit!r}." if culprit else " The file ends too soon."
    hint += " Write each backslash twice." if "escape" in found[2] else ""
    return f"line {len(lines)}, column {len(lines[-1]) + 1}: {found[2]}{hint}"
