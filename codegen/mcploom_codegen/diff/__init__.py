"""What changed between two revisions of the protocol or two versions of a server, and whom it breaks."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from mcploom_codegen.contracts import Contract
from mcploom_codegen.diff.render import render
from mcploom_codegen.diff.report import Change, CodeChange, Report, Use
from mcploom_codegen.diff.servers import compare_contracts
from mcploom_codegen.diff.sides import Side, kind_of, label_of, read_sides
from mcploom_codegen.errors import InputError

__all__ = ["Change", "CodeChange", "Report", "Side", "Use", "assert_compatible", "compare", "render"]


def compare(
    old: Side,
    new: Side,
    *,
    code: bool = False,
    scan: str | PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Report:
    """Each side is what `mcploom diff` takes, a `Contract`, a contract as a dict, or a `Server`.

    `code` adds the change in the generated Python, and `scan` the places in a project that it touches.
    `env` is for a server that is started here, and `headers` for one at a URL.
    """
    if scan is not None and not Path(scan).exists():
        raise InputError(f"there is no file or folder {scan} to scan")
    before, after = read_sides((old, new), env or {}, headers or {})
    labels = label_of(old, "old"), label_of(new, "new")
    if (first := kind_of(before)) != (second := kind_of(after)):
        raise InputError(f"{labels[0]} is {first} and {labels[1]} is {second}: compare two of a kind")
    try:
        report = Report(*labels, _changes(before, after))
    except RecursionError:
        raise InputError(f"a schema in {' or '.join(labels)} is nested more than 200 levels deep") from None
    if code:
        from mcploom_codegen.diff.code import compare_code

        report = replace(report, code=compare_code(before, after))
    if scan is not None:
        from mcploom_codegen.diff.scan import find_uses

        uses, unread = find_uses(Path(scan), report.changes, before, after)
        report = replace(report, uses=uses, unread=unread)
    return report


def _changes(old: Any, new: Any) -> list[Change]:
    if isinstance(old, Contract):
        return compare_contracts(old, new)
    from mcploom_codegen.diff.revisions import compare_revisions

    return compare_revisions(old, new)


def assert_compatible(old: Side, new: Side) -> None:
    """Fails, with the changes to blame, if going from `old` to `new` breaks anyone."""
    __tracebackhide__ = True
    report = compare(old, new)
    if report.breaking:
        raise AssertionError(render(replace(report, changes=report.breaking)))
