"""Setting one member of a JSON file with comments, and leaving every other character as it was."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r'(?P<comment>//[^\r\n]*|/\*.*?\*/)|"(?:[^"\\]++|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"/]+', re.DOTALL
)


class _Member(NamedTuple):
    key_start: int
    start: int
    end: int


def is_blank(text: str) -> bool:
    """Whether it holds only comments and white space."""
    return not _TOKEN.sub(lambda token: "" if token["comment"] else token[0], text).strip()


def set_member(text: str, path: Sequence[str], value: Any) -> str:
    """`text` must be a valid document, with an object at its root."""
    newline = "\r\n" if "\r\n" in text else "\n"
    first_indent = re.search(r'^[ \t]+(?=")', text, re.MULTILINE)
    unit = first_indent[0] if first_indent else "  "

    def render(keys: Sequence[str], margin: str) -> str:
        nested = value
        for key in reversed(keys):
            nested = {key: nested}
        return json.dumps(nested, indent=unit, ensure_ascii=False).replace("\n", newline + margin)

    opening = next(_tokens(text, 0)).start()
    key, *rest = path
    members, last, closing = _read_object(text, opening)
    while key in members:
        member = members[key]
        if not rest or text[member.start] != "{":
            return text[: member.start] + render(rest, _margin(text, member.key_start)) + text[member.end :]
        opening = member.start
        key, *rest = rest
        members, last, closing = _read_object(text, opening)

    outer = _margin(text, opening)
    sibling = _margin(text, max((member.key_start for member in members.values()), default=opening))
    margin = sibling if len(sibling) > len(outer) else outer + unit
    added = f"{newline}{margin}{json.dumps(key, ensure_ascii=False)}: {render(rest, margin)}"
    added += "," if last[0] == "," else ""
    # It goes after any comments at the end of the object, which belong to what is above them.
    content_end = len(text[:closing].rstrip())
    line_end = text.find(newline, content_end, closing)
    if line_end < 0:
        line_end, added = content_end, added + newline + outer
    comma = "" if last[0] in ("{", ",") else ","
    return text[: last.end()] + comma + text[last.end() : line_end] + added + text[line_end:]


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if not token["comment"])


def _read_object(text: str, opening: int) -> tuple[dict[str, _Member], re.Match[str], int]:
    """An object's members, the last token before its closing brace, and where that brace is."""
    members = {}
    tokens = _tokens(text, opening)
    last = next(tokens)
    while (token := next(tokens))[0] != "}":
        last = token
        if token[0] != ",":
            next(tokens)  # The colon.
            first = last = next(tokens)
            depth = int(last[0] in "{[")
            while depth:
                last = next(tokens)
                depth += (last[0] in "{[") - (last[0] in "}]")
            members[json.loads(token[0])] = _Member(token.start(), first.start(), last.end())
    return members, last, token.start()


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
