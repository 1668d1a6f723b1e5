"""Templates, the only safe ways to put text into source code, and formatting."""

import re
import subprocess
import tempfile
import textwrap
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from ruff import find_ruff_bin  # type: ignore[import-untyped]

from mcploom_codegen.assets import asset_folder

LINE_LENGTH = 110

_UNSAFE = re.compile(r'\\|"(?=""|\Z)|[^\n -~]')


def literal(value: Any) -> str:
    """A JSON value, or a tuple of them, as Python source."""
    return repr(value)


def docstring(text: str, indent: int = 0) -> str:
    """A wrapped string literal for a line that is already indented. Whatever `text` holds stays text."""

    def escape(match: re.Match[str]) -> str:
        character = match.group()
        if character in '\\"':
            return "\\" + character
        return character if character.isprintable() else character.encode("unicode_escape").decode()

    escaped = _UNSAFE.sub(escape, text.replace("\r\n", "\n").expandtabs(4).strip())
    width = LINE_LENGTH - indent
    if "\n" not in escaped and len(escaped) + 6 <= width:
        return f'"""{escaped}"""'
    lines: list[str] = []
    for line in f'"""{escaped}\n"""'.split("\n"):
        margin = line[: len(line) - len(line.lstrip())]
        wrapped = textwrap.wrap(
            line, width - 3, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
        )
        lines += wrapped or [""]
    return textwrap.indent("\n".join(lines), " " * indent).lstrip()


@cache
def environment() -> jinja2.Environment:
    """Loads from `templates/`, with the filters `literal` and `docstring`."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(asset_folder("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(literal=literal, docstring=docstring)
    return templates


def render(template: str, /, **context: Any) -> str:
    return environment().get_template(template).render(context)


def format_files(files: Mapping[str, str]) -> dict[str, str]:
    """Drops the Python files' unused imports, sorts the rest and formats, whatever the user's config."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, "package", name) for name in files if name.endswith(".py")}
        for name, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files[name].encode())
        _ruff(folder, "check", "--select=F401,I,RUF022", "--fix-only")
        _ruff(folder, "format")
        return {**files, **{name: path.read_bytes().decode() for name, path in paths.items()}}


def _ruff(folder: str, *arguments: str) -> None:
    options = ["--isolated", "--no-cache", "--no-respect-gitignore", "--target-version=py311"]
    command = [find_ruff_bin(), *arguments, *options, f"--line-length={LINE_LENGTH}"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if run.returncode:
        raise RuntimeError(f"ruff refused the generated code: {run.stdout}{run.stderr}")
