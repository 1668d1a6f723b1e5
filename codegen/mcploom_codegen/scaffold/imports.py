"""Giving an edited handlers file the imports that its new signatures need."""

import subprocess
from pathlib import Path

import libcst as cst
import libcst.matchers as m
from ruff import find_ruff_bin  # type: ignore[import-untyped]

_IMPORT = m.SimpleStatementLine([m.Import() | m.ImportFrom(), m.ZeroOrMore()])
_OURS = (
    b"from typing import ",
    b"from mcploom import ",
    b"from mcploom.typed import ",
    b"from .generated import ",
)


def _imports_of(module: cst.Module) -> list[cst.BaseStatement]:
    return [statement for statement in module.body if m.matches(statement, _IMPORT)]


def with_imports(edited: cst.Module, stubs: cst.Module, used: set[str]) -> cst.Module:
    """Adds each import of `stubs` that is `used` and that `edited` lacks, after the imports at its top."""
    bound = {
        name
        for statement in _imports_of(edited)
        for alias in m.findall(statement, m.ImportAlias())
        if isinstance(alias, cst.ImportAlias) and (name := alias.evaluated_alias or alias.evaluated_name)
    }
    lines = []
    for statement in _imports_of(stubs):
        source = cst.ensure_type(cst.ensure_type(statement, cst.SimpleStatementLine).body[0], cst.ImportFrom)
        assert not isinstance(source.names, cst.ImportStar)
        if names := [alias.evaluated_name for alias in source.names if alias.evaluated_name in used - bound]:
            aliases_needed = [cst.ImportAlias(cst.Name(name)) for name in names]
            needed = cst.ImportFrom(source.module, aliases_needed, relative=source.relative)
            lines.append(cst.SimpleStatementLine([needed]))
    body = list(edited.body)
    first_class = next(index for index, each in enumerate(body) if isinstance(each, cst.ClassDef))
    place = max(
        (index + 1 for index in range(first_class) if m.matches(body[index], _IMPORT)), default=first_class
    )
    return edited.with_changes(body=[*body[:place], *lines, *body[place:]])


def tidied(original: bytes, edited: bytes, path: Path) -> bytes:
    """Sorts our imports and drops those that fell out of use, if that touches nothing of the user's."""
    if _fixed(original, path) != original:
        return edited
    fixed = _fixed(edited, path)
    return fixed if _users_lines(fixed) == _users_lines(edited) else edited


def _users_lines(source: bytes) -> list[bytes]:
    return [line for line in source.splitlines() if line and (b"#" in line or not line.startswith(_OURS))]


def _fixed(source: bytes, path: Path) -> bytes:
    # The path makes ruff read the project's own settings for sorting.
    options = [
        "--select=F401,I",
        "--fix-only",
        "--no-cache",
        "--quiet",
        f"--stdin-filename={path.absolute()}",
    ]
    run = subprocess.run([find_ruff_bin(), "check", *options], input=source, capture_output=True)
    return source if run.returncode or not run.stdout else run.stdout
