"""The Python files of a project, and how they import each other."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from mcploom_codegen.diff.report import Change, Use
from mcploom_codegen.diff.scan.definitions import Agenda
from mcploom_codegen.diff.scan.statements import Statements
from mcploom_codegen.diff.scan.values import Site, Value, Values
from mcploom_codegen.pipeline.output import MARK

LIBRARIES = ("mcploom", "mcploom_protocol")
_FOREIGN_FOLDERS = {"node_modules", "site-packages", "__pycache__"}

Finding = tuple[cst.CSTNode, str, Change, str]


@dataclass(frozen=True)
class _Module(Value):
    project: Project
    path: Path
    """Of its file without the suffix, or of its folder."""

    def attribute(self, name: str, at: Site) -> Values:
        file = self.path / "__init__.py" if self.path.is_dir() else self.path.with_suffix(".py")
        reader = self.project.reader(file)
        return (reader.globals.find(name) if reader else ()) or self.project.module_at(self.path / name)


class Project:
    def __init__(
        self, path: Path, library: Callable[[str], Value], operation: Callable[[cst.FunctionDef], Values]
    ) -> None:
        """`library` gives one of mcploom's modules, and `operation` reads a method that mcploom generated."""
        self._library, self._operation = library, operation
        self._files = {file.resolve(): file for file in _python_files(path)}
        top = path.resolve() if path.is_dir() else path.resolve().parent
        self._roots = [top, top / "src", top.parent / "src", Path.cwd(), Path.cwd() / "src"]
        self._relevant = _relevant({*self._files, *_neighbours(path)})
        self._readers: dict[Path, Statements | None] = {}
        self._trees: dict[Path, cst.Module] = {}
        self._found: dict[Path, dict[Finding, None]] = {}
        self._agenda = Agenda()
        self.unread: list[str] = []

    def uses(self) -> Iterator[Use]:
        for file in sorted(self._files):
            self.reader(file)
        self._agenda.run()
        for file in sorted(self._files.keys() & self._found.keys()):
            lines = MetadataWrapper(self._trees[file], unsafe_skip_copy=True).resolve(PositionProvider)
            name = str(self._files[file])
            uses = (Use(name, lines[found[0]].start.line, *found[1:]) for found in self._found[file])
            yield from sorted(dict.fromkeys(uses), key=lambda use: use.line)

    def reader(self, file: Path) -> Statements | None:
        if file not in self._readers:
            self._readers[file] = None
            if file in self._relevant:
                self._guarded(file, partial(self._read, file))
        return self._readers[file]

    def _guarded(self, file: Path, work: Callable[[], None]) -> None:
        try:
            work()
        except (cst.ParserSyntaxError, SyntaxError, ValueError, OSError, RecursionError) as error:
            line = f":{error.editor_line}" if isinstance(error, cst.ParserSyntaxError) else ""
            reason = "it is not valid Python" if line else str(error)
            self.unread += (
                [f"{self._files[file]}{line}: not scanned: {reason}"] if file in self._files else []
            )

    def _read(self, file: Path) -> None:
        source = file.read_bytes()
        self._trees[file] = cst.parse_module(source)
        is_generated = MARK.encode() in source.partition(b"\n")[0]

        def site(node: cst.CSTNode) -> Site:
            def report(name: str, change: Change, advice: str) -> None:
                if not is_generated:
                    self._found.setdefault(file, {})[node, name, change, advice] = None

            return report

        operation = self._operation if is_generated else None
        reader = self._readers[file] = Statements(
            site, cache(partial(self._import, file)), self._agenda, partial(self._guarded, file), operation
        )
        reader.read(self._trees[file])

    def _import(self, file: Path, name: str, dots: int) -> Values:
        first, *rest = name.split(".")
        if not dots and first in LIBRARIES:
            return (self._library(name),)
        for root in [file.parents[min(dots, len(file.parents)) - 1]] if dots else (_root(file), *self._roots):
            for index in range(len(rest) + 1):
                if _is_bindings(root.joinpath(first, *rest[:index])):
                    return (self._library(".".join((LIBRARIES[1], *rest[index:]))),)
            if found := self.module_at(root.joinpath(first, *rest)):
                return found
        return ()

    def module_at(self, path: Path) -> Values:
        if _is_bindings(path):
            return (self._library(LIBRARIES[1]),)
        return (_Module(self, path),) if path.is_dir() or path.with_suffix(".py").is_file() else ()


def _is_bindings(folder: Path) -> bool:
    """Whether `mcploom generate` wrote it."""
    return (folder / "table.py").is_file() and any(folder.glob("v*/model.json"))


def _root(file: Path) -> Path:
    """The folder that its absolute imports start from."""
    return next((folder for folder in file.parents if not (folder / "__init__.py").exists()), file.parent)


def _python_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for name, folders, files in os.walk(path):
        folder = Path(name)
        if "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
        elif _is_bindings(folder):
            folders.clear()
            yield folder / "__init__.py"
        else:
            folders[:] = [each for each in folders if each[0] != "." and each not in _FOREIGN_FOLDERS]
            yield from (folder / each for each in files if each.endswith(".py"))


def _neighbours(path: Path) -> Iterator[Path]:
    """Files outside `path` that it may import from, such as a generated client."""
    top = _root(path.resolve() / "__init__.py" if path.is_dir() else path.resolve())
    for folder in {top, top.parent if path.is_dir() else top, Path.cwd()}:
        yield from folder.glob("*.py")
        for package in (*(each.parent for each in folder.glob("*/__init__.py")), folder / "src"):
            yield from _python_files(package) if package.is_dir() else ()


def _relevant(files: set[Path]) -> set[Path]:
    """Parsing is slow. A file matters only if it spells out mcploom, or the name of a module that matters."""
    unknown = {}
    for file in files:
        try:
            unknown[file] = file.read_bytes()
        except OSError:
            unknown[file] = LIBRARIES[0].encode()  # Whoever reads it says what is wrong.
    words = {LIBRARIES[0]}
    relevant: set[Path] = set()
    while words:
        wanted = [os.fsencode(word) for word in words]
        found = {file for file, text in unknown.items() if any(word in text for word in wanted)}
        packages = {file.parent for file in relevant | found if file.stem == "__init__"}
        found |= {file for file in unknown if file.parent in packages and b"from ." in unknown[file]}
        words = {file.parent.name if file.stem == "__init__" else file.stem for file in found}
        relevant |= found
        unknown = {file: text for file, text in unknown.items() if file not in found}
    return relevant
