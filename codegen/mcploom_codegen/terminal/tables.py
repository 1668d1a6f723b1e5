"""What a server offers, as tables. Entries are wire objects, which a contract file leaves unchecked."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import click

from mcploom.jsonrpc import Wire
from mcploom_codegen.contracts import IDENTITY
from mcploom_codegen.terminal.arguments import Shape
from mcploom_codegen.terminal.text import echo, one_line

_SENTENCE_END = re.compile(r"(?<=\w\w\.)\s+(?=[A-Z])|\n\n")
_LONGEST_SUMMARY = 160
_NARROWEST_COLUMN = 24
_MOST_CHOICES = 8
_DEEPEST = 3
_MOST_ROWS = 500
_HINTS = {"readOnlyHint": "read-only", "destructiveHint": "destructive", "idempotentHint": "idempotent"}


def input_schema(kind: str, entry: Wire) -> Any:
    """A tool's schema, or one that says the same of a prompt's arguments."""
    if kind != "prompts":
        return entry.get("inputSchema")
    arguments = entry.get("arguments") or []
    return {
        "properties": {each["name"]: {**each, "type": "string"} | {"required": []} for each in arguments},
        "required": [each["name"] for each in arguments if each.get("required")],
    }


def show_overview(document: Wire) -> None:
    if info := document.get("serverInfo"):
        click.secho(one_line(f"{info['name']} {info['version']}"), bold=True)
    if "revision" in document:
        echo(f"Revision {document['revision']}. Offers: {', '.join(document['capabilities']) or 'nothing'}.")
    if document.get("instructions"):
        echo(f"\n{document['instructions']}")
    for kind, key in IDENTITY.items():
        heading, describe = _COLUMNS[kind]
        rows = [[entry[key], describe(kind, entry), _summary(entry)] for entry in document[kind]]
        title = re.sub("([A-Z])", r" \1", kind).capitalize()
        _table([f"{title} ({len(rows)})", heading, "Description"], rows)


def show_entry(kind: str, entry: Wire) -> None:
    notes = entry.get("annotations")
    hints = [word for hint, word in _HINTS.items() if isinstance(notes, dict) and notes.get(hint)]
    facts = filter(None, [entry.get("title"), entry.get("mimeType"), *hints])
    click.secho(one_line(", ".join(map(str, [entry[IDENTITY[kind]], *facts]))), bold=True)
    if entry.get("description"):
        echo(str(entry["description"]))
    for title, schema in (("Arguments", input_schema(kind, entry)), ("Result", entry.get("outputSchema"))):
        rows: list[list[str]] = []
        _add_members(rows, Shape.of(schema), "", _DEEPEST)
        _table([title, "Type", "Description"], rows)


def _add_members(rows: list[list[str]], shape: Shape, prefix: str, depth: int) -> None:
    required = shape.required
    for name, member in shape.properties.items():
        notes = [str(each) for each in member.values("description")[:1]]
        notes += [
            f"[default: {json.dumps(each, ensure_ascii=False)}]" for each in member.values("default")[:1]
        ]
        rows.append([prefix + name + ("" if name in required else "?"), _type(member), " ".join(notes)])
        if depth > 1 and len(rows) < _MOST_ROWS:
            _add_members(rows, member, f"{prefix}{name}.", depth - 1)
            _add_members(rows, member.inner("items"), f"{prefix}{name}[].", depth - 1)


def _type(shape: Shape, *, nested: bool = False) -> str:
    if 0 < len(shape.choices) <= _MOST_CHOICES:
        return " | ".join(json.dumps(each, ensure_ascii=False) for each in shape.choices)
    items = "" if nested else f" of {_type(shape.inner('items'), nested=True)}"
    return " | ".join(kind + items * (kind == "array") for kind in shape.kinds) or "any"


def _signature(kind: str, entry: Wire) -> str:
    shape = Shape.of(input_schema(kind, entry))
    required = shape.required
    names = sorted(shape.properties, key=lambda name: name not in required)
    return ", ".join(name if name in required else f"{name}?" for name in names)


def _media_type(kind: str, entry: Wire) -> str:
    return str(entry.get("mimeType") or "")


_COLUMNS: dict[str, tuple[str, Callable[[str, Wire], str]]] = {
    "tools": ("Arguments", _signature),
    "prompts": ("Arguments", _signature),
    "resources": ("Type", _media_type),
    "resourceTemplates": ("Type", _media_type),
}


def _summary(entry: Wire) -> str:
    text = str(entry.get("description") or entry.get("title") or "").strip()
    sentence = _SENTENCE_END.split(text, maxsplit=1)[0]
    return sentence if len(sentence) <= _LONGEST_SUMMARY else sentence[: _LONGEST_SUMMARY - 3] + "..."


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Three columns. The first is never broken, so that a name can be copied or searched for."""
    if not rows:
        return
    cells = [[one_line(cell) for cell in row] for row in (headings, *rows)]
    first, second = (max(len(row[column]) for row in cells) for column in (0, 1))
    total = shutil.get_terminal_size().columns if sys.stdout.isatty() else 120
    first = min(first, total // 2)
    room = total - first - 4
    second = min(second, max(room * 2 // 5, _NARROWEST_COLUMN))
    third = max(room - second, _NARROWEST_COLUMN)
    lines = []
    for name, middle, last in cells:
        if len(name) > first:
            lines.append(name)
            name = ""
        parts = zip_longest([name], _wrap(middle, second), _wrap(last, third), fillvalue="")
        lines += [f"{a:{first}}  {b:{second}}  {c}".rstrip() for a, b, c in parts]
    click.secho(f"\n{lines[0]}", bold=True)
    click.echo("\n".join(lines[1:]))


def _wrap(text: str, width: int) -> list[str]:
    return [text] if len(text) <= width else textwrap.wrap(text, width, break_on_hyphens=False)
