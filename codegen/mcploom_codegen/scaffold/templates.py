"""Folders of templates, and writing a new project from them."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from mcploom_codegen.errors import InputError
from mcploom_codegen.files import read_bytes

SUFFIX = ".jinja"
_LITTER = {
    ".git",
    ".venv",
    "__pycache__",
    ".DS_Store",
    "Thumbs.db",
    ".mypy_cache",
    ".ruff_cache",
    ".pytest_cache",
}


@dataclass(frozen=True)
class File:
    content: bytes
    is_executable: bool = False


def render_folder(folder: Path, context: Mapping[str, Any]) -> dict[str, File]:
    """Renders every path, and the content of the files that end in `.jinja`. The rest is copied."""
    environment = SandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    files = {}
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_dir() or not _LITTER.isdisjoint(relative.parts):
            continue
        try:
            name = environment.from_string(relative.as_posix()).render(context)
            content = read_bytes(path)
            if name.endswith(SUFFIX):
                content = environment.from_string(content.decode("utf-8-sig")).render(context).encode()
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.message}") from None
        except (jinja2.TemplateError, UnicodeDecodeError, TypeError) as error:
            raise InputError(f"{path}: {error}") from None
        place = PurePosixPath(name.removesuffix(SUFFIX))
        if place.is_absolute() or ".." in place.parts or not place.parts:
            raise InputError(f"{path} would be written to {name!r}, which is not a file in the project")
        files[str(place)] = File(content, bool(path.stat().st_mode & 0o100))
    return files


def check_vacant(folder: Path) -> None:
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty: name a new or an empty folder")
    except OSError as error:
        raise InputError(f"cannot make a project in {folder}: {error.strerror}") from None


def write_files(folder: Path, files: Mapping[str, File]) -> None:
    for name, file in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
        if file.is_executable:
            path.chmod(path.stat().st_mode | 0o111)


def write_project(folder: Path, files: Mapping[str, File]) -> None:
    """Fills a new or empty folder, which may be the current one. Nothing appears until all is written."""
    check_vacant(folder)
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".new-") as draft:
            write_files(Path(draft), files)
            for entry in list(Path(draft).iterdir()):
                shutil.move(entry, folder)
    except OSError as error:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
