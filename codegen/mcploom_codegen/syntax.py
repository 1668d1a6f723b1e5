"""Reading libcst trees without their layout, several times faster than a visitor does."""

from collections.abc import Hashable, Iterator
from dataclasses import fields
from functools import cache

import libcst as cst

_LAYOUT = (
    "whitespace",
    "lines",
    "header",
    "footer",
    "indent",
    "newline",
    "lpar",
    "rpar",
    "comma",
    "semicolon",
)
_LITERALS = (cst.SimpleString, cst.ConcatenatedString, cst.Integer, cst.Float)


def parts_of(node: cst.CSTNode) -> list[cst.CSTNode]:
    """Like `node.children`, less whitespace, comments, parentheses and separators."""
    parts = []
    for name in _field_names(type(node)):
        value = getattr(node, name)
        if type(value) in (list, tuple):
            parts += value
        elif hasattr(value, "visit"):  # `isinstance` is slow on libcst's abstract classes.
            parts.append(value)
    return parts


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The node and all that is in it, outermost first."""
    found = [node]
    for each in found:  # Grows while it is read.
        yield each
        found += parts_of(each)


def names_in(node: cst.CSTNode) -> set[str]:
    """Not counting attributes and the keywords of calls."""
    names, labels = set(), set()
    for each in walk(node):
        if type(each) is cst.Attribute:
            labels.add(each.attr)
        elif type(each) is cst.Arg and each.keyword:
            labels.add(each.keyword)
        elif type(each) is cst.Name and each not in labels:
            names.add(each.value)
    return names


def statements_of(block: cst.Module | cst.BaseSuite) -> Iterator[cst.CSTNode]:
    """However they are spread over lines."""
    for statement in block.body:
        yield from statement.body if isinstance(statement, cst.SimpleStatementLine) else [statement]


def last_name(node: cst.CSTNode | None) -> str:
    """`c` for `c` and for `a.b.c`."""
    name = node.attr if isinstance(node, cst.Attribute) else node
    return name.value if isinstance(name, cst.Name) else ""


def text_of(node: cst.CSTNode | None) -> str | None:
    """The value of a string literal."""
    value = node.evaluated_value if isinstance(node, cst.SimpleString | cst.ConcatenatedString) else None
    return value if isinstance(value, str) else None


def meaning(node: cst.CSTNode | None) -> Hashable:
    """Equal for code that differs only in layout, quotes, comments or the spacing of its docstrings."""
    # A flat list, since a union of many types is nested as deeply as it is long.
    found: list[Hashable] = []
    pending = [node] if node else []
    while pending:
        each = pending.pop()
        if type(each) is cst.Name:
            found.append(each.value)
        elif type(each) in _LITERALS and (value := getattr(each, "evaluated_value", None)) is not None:
            found.append((repr(value),))
        elif type(each) is cst.Expr and (text := text_of(each.value)) is not None:
            found.append(tuple(text.split()))
        elif type(each) is cst.IndentedBlock or type(each) is cst.SimpleStatementSuite:
            statements = list(statements_of(each))
            found.append(len(statements))
            pending += statements
        elif type(each) is cst.FormattedStringText:
            found.append((each.value,))
        else:
            parts = parts_of(each)
            found.append((type(each), len(parts), getattr(each, "star", "")))
            pending += parts
    return tuple(found)


@cache
def _field_names(kind: type) -> list[str]:
    return [each.name for each in fields(kind) if not any(word in each.name for word in _LAYOUT)]
