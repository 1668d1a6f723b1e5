"""Writes a report as text, Markdown, JSON or HTML."""

import difflib
import json
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import click

from mcploom_codegen.assets import asset_folder
from mcploom_codegen.diff.report import CLIENTS, SERVERS, Change, CodeChange, Report
from mcploom_codegen.diff.shapes import listing
from mcploom_codegen.terminal import printable

if TYPE_CHECKING:
    import jinja2

HEADINGS = {
    (CLIENTS, SERVERS): "Breaks clients and servers",
    (SERVERS,): "Breaks servers",
    (CLIENTS,): "Breaks clients",
    (): "Breaks nobody",
}
WORDING = "Breaks nobody, but a model or a user reads it"
_WORDING_RULES = ("description-changed", "title-changed", "name-changed")
# What the short formats say of many changes of a kind, in place of a line for each.
_BRIEFLY = {"definition-added": "added", "definition-removed": "removed", "title-changed": "title changed"}
_DIFF_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@dataclass
class Row:
    """One change, which happened at each of these paths in each of these subjects."""

    change: Change
    subjects: Sequence[str]
    paths: Sequence[str]

    @property
    def message(self) -> str:
        count = len(self.change.also)
        inherited = f"; also in {listing(self.change.also) if count < 3 else f'{count} other types'}"
        return self.change.message + (inherited if count else "")


def render(report: Report, format: str = "text", *, width: int = 100, color: bool = False) -> str:
    """`format` is text, markdown, json or html. Text is wrapped to `width`, and may have `color`."""
    if format == "json":
        return _json(report)
    if format == "text":
        lines = _text(report, width)
        return "".join(
            f"{click.style(line, **style) if color and style else line}\n" for line, style in lines
        )
    name = {"markdown": "report.md.jinja", "html": "report.html.jinja"}[format]
    sections = _sections(report, brief=format == "markdown")
    page = _environment().get_template(name).render(report=report, sections=sections, totals=_totals(report))
    return page.encode(errors="replace").decode()


def _sections(report: Report, *, brief: bool) -> dict[str, list[Row]]:
    sections: dict[str, list[Row]] = {title: [] for title in (*HEADINGS.values(), WORDING)}
    for row in _rows(_shortened(report.changes) if brief else report.changes):
        sections[WORDING if row.change.rule in _WORDING_RULES else HEADINGS[row.change.breaks]].append(row)
    return {title: rows for title, rows in sections.items() if rows}


def _shortened(changes: Sequence[Change]) -> Iterator[Change]:
    counts = Counter(change.rule for change in changes)
    for change in changes:
        if change.rule not in _BRIEFLY or counts[change.rule] <= 3:
            yield change
        else:
            subject = f"{counts[change.rule]} definitions" if change.kind == "type" else change.subject
            yield replace(change, subject=subject, message=_BRIEFLY[change.rule], texts=None)


def _rows(changes: Iterable[Change]) -> list[Row]:
    places: dict[tuple[Change, str], dict[str, None]] = defaultdict(dict)
    for change in changes:
        places[replace(change, subject="", steps=(), sites=()), change.path][change.subject] = None
    paths: dict[tuple[Change, tuple[str, ...], bool], list[str]] = defaultdict(list)
    for (change, path), subjects in places.items():
        paths[change, tuple(subjects), bool(path)] += [path] if path else []
    return [Row(change, subjects, found) for (change, subjects, _), found in paths.items()]


def _totals(report: Report) -> str:
    total, breaking = len(report.changes), len(report.breaking)
    if not total:
        return "no changes"
    return f"{total} change{'s' * (total > 1)}, {breaking or 'none'} breaking"


def _text(report: Report, width: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Lines, each with its style."""
    wrapper = textwrap.TextWrapper(width, "  ", "      ", break_on_hyphens=False, break_long_words=False)
    yield _one_line(f"{report.old} -> {report.new}: {_totals(report)}"), {"bold": True}
    for title, rows in _sections(report, brief=True).items():
        yield from (("", {}), (title, {"bold": True, "fg": "red" if rows[0].change.breaks else "green"}))
        for row in rows:
            where = f" ({', '.join(row.paths)})" if row.paths else ""
            text = _one_line(f"{', '.join(row.subjects)}{where}: {row.message}")
            yield from ((line, {}) for line in wrapper.wrap(text))
    if report.uses is not None:
        title = "In your code" if report.uses else "In your code: nothing that these changes touch"
        yield from (("", {}), (title, {"bold": True}))
        yield from ((_one_line(f"{u.file}:{u.line}: {u.name}: {u.advice}"), {}) for u in report.uses)
        yield from ((_one_line(line), {"fg": "yellow"}) for line in report.unread)
    if report.code is not None:
        title = "Generated Python" if report.code else "Generated Python: no changes"
        yield from (("", {}), (title, {"bold": True}))
        for line in (line for change in report.code for line in unified(change)):
            yield _one_line(line), {"fg": _DIFF_COLORS[line[0]]} if line[0] in _DIFF_COLORS else {}


def _json(report: Report) -> str:
    document: dict[str, object] = {"changes": [change.to_wire() for change in report.changes]}
    if report.uses is not None:
        document["uses"] = [{**vars(use), "change": use.change.to_wire()} for use in report.uses]
        document["unread"] = list(report.unread)
    if report.code is not None:
        document["code"] = [asdict(change) for change in report.code]
    return json.dumps(document, indent=2) + "\n"


def unified(change: CodeChange) -> list[str]:
    """The whole of a definition, so that a changed line is seen with its class or signature."""
    old, new = change.old.splitlines(), change.new.splitlines()
    lines = list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))
    return [f"@@ {change.name} @@", *lines[3:]]


def side_by_side(change: CodeChange) -> Iterator[tuple[bool, str | None, str | None]]:
    """Rows of whether the line differs, the old line and the new line."""
    old, new = change.old.splitlines(), change.new.splitlines()
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        for left, right in zip_longest(old[old_start:old_end], new[new_start:new_end]):
            yield tag != "equal", left, right


def _one_line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


def _markdown_text(text: str) -> str:
    """Also keeps a forge from seeing a link, a mention or an emoji code."""
    text = re.sub(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", r"\\\g<0>", _one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8288;")


def _markdown_code(text: str) -> str:
    return f"`{text}`" if re.fullmatch(r"[\w./:*\[\]{}()+?,@$ -]+", text) else _markdown_text(text)


def _fenced(code: list[CodeChange]) -> str:
    text = "\n".join(_one_line(line) for change in code for line in unified(change))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}diff\n{text}\n{fence}"


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(asset_folder("templates") / "reports"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        text=_markdown_text, code=_markdown_code, fenced=_fenced, side_by_side=side_by_side
    )
    return environment
