"""Output in which a server's text stays text."""

import json
import re
from typing import Any

import click

# Control characters but tab and line ends, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")


def printable(text: str) -> str:
    """`text`, with each character that a terminal would obey written out as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def as_json(value: Any) -> str:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def echo_json(value: Any) -> None:
    click.echo(as_json(value).encode())  # JSON is UTF-8, whatever the locale.


def echo(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err, nl=not text.endswith("\n"))
