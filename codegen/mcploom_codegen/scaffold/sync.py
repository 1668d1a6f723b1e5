"""Bringing a contract-first project up to its contract."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import libcst as cst

from mcploom_codegen.contracts import Contract
from mcploom_codegen.errors import InputError
from mcploom_codegen.files import read_bytes, write_file
from mcploom_codegen.pipeline import output
from mcploom_codegen.scaffold.generated import generate, servable
from mcploom_codegen.scaffold.handlers import Base, HandlersFile, parse
from mcploom_codegen.scaffold.imports import tidied
from mcploom_codegen.scaffold.retired import with_retired
from mcploom_codegen.syntax import names_in
from mcploom_codegen.typed.interface import Operation, label


@dataclass(frozen=True)
class Layout:
    """The table `[tool.mcploom]` of a project."""

    contract: Path
    package: Path

    @classmethod
    def find(cls, start: Path) -> "Layout":
        if not start.is_dir():
            raise InputError(f"{start} is not a folder")
        folders = (start, *start.resolve().parents)
        path = next((each for folder in folders if (each := folder / "pyproject.toml").is_file()), None)
        if path is None:
            raise InputError(f"there is no pyproject.toml in {start.resolve()} or above it")
        try:
            settings = tomllib.loads(read_bytes(path).decode("utf-8-sig")).get("tool", {}).get("mcploom", {})
        except ValueError as error:
            raise InputError(f"{path} is not TOML: {error}") from None
        if not all(isinstance(settings.get(key), str) for key in ("contract", "package")):
            raise InputError(
                f"{path} has no [tool.mcploom] with contract and package: "
                "sync is for projects from `mcploom new --from`"
            )
        return cls(path.parent / settings["contract"], path.parent / settings["package"])


@dataclass
class Plan:
    """What a sync will do. Making one changes nothing."""

    folder: Path
    generated: dict[str, str]
    edits: dict[Path, bytes] = field(default_factory=dict)
    report: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def stale(self) -> list[Path]:
        return [
            *self.edits,
            *(self.folder / name for name in output.stale_files(self.folder, self.generated)),
        ]

    def apply(self) -> None:
        # The old base class goes last: after an interruption, the next sync still has it to compare with.
        for path, content in self.edits.items():
            write_file(path, content)
        if output.stale_files(self.folder, self.generated):
            output.replace_folder(self.folder, self.generated)


def plan_sync(layout: Layout, contract: Contract) -> Plan:
    folder, path = layout.package / "generated", layout.package / "handlers.py"
    output.check_replaceable(folder)
    original = read_bytes(path)
    handlers = HandlersFile(path, original)
    old = Base.read(_generated(folder / "base.py"))
    contract, warnings = servable(contract)
    generated = generate(contract, kept=old.names, reserved=handlers.own_names)
    plan = Plan(folder, generated.files, warnings=warnings + generated.interface.warnings)

    edited = handlers.update(old, cst.parse_module(generated.stubs))
    if edited is not handlers.module:
        plan.edits[path] = tidied(original, _encoded(edited, path), path)
    current: dict[tuple[str, str], Operation] = {
        (each.kind, each.key): each for each in generated.interface.operations
    }
    for place, operation in current.items():
        if operation.name in handlers.added:
            plan.report.append(f"added {operation.name}, for the {operation.label}")
        elif place not in old.names:
            plan.report.append(f"{operation.name} now serves the {operation.label}")
    plan.report += [f"updated the signature of {name}" for name in handlers.updated]
    unused = handlers.methods.keys() - {operation.name for operation in current.values()}
    for place, names in old.names.items():
        if place not in current:
            kept = f": {names.method} is no longer served, and stays until you delete it"
            plan.report.append(f"removed the {label(*place)}{kept if names.method in unused else ''}")
    plan.report += handlers.notes
    sources = chain([edited], _other_sources(layout.package, path, folder))
    models, named = with_retired(_generated(folder / "models.py"), generated.files["models.py"], sources)
    plan.generated["models.py"] = models
    plan.report += [
        f"models.{name} is no longer in the contract, and stays while your code names it" for name in named
    ]
    return plan


def _encoded(module: cst.Module, path: Path) -> bytes:
    code = module.code
    content = code.encode(module.encoding, "backslashreplace")
    # An escape means the same in a string, and is no Python in a name.
    if content.decode(module.encoding) != code:
        for name in sorted(names_in(module)):
            if name.encode(module.encoding, "replace").decode(module.encoding) != name:
                raise InputError(f"{path} is in {module.encoding}, which has no {name!r}: save it as UTF-8")
    return content


def _other_sources(package: Path, handlers: Path, generated: Path) -> Iterator[cst.Module]:
    """The user's other files that may name a model."""
    for path in sorted(package.rglob("*.py")):
        if path != handlers and generated not in path.parents and b"models" in (source := read_bytes(path)):
            yield parse(source, path)


def _generated(path: Path) -> cst.Module:
    """A generated module, which is empty if the user has deleted it."""
    text = read_bytes(path).decode("utf-8-sig", "replace").replace("\r\n", "\n") if path.exists() else ""
    try:
        return cst.parse_module(text)
    except cst.ParserSyntaxError:
        raise InputError(
            f"{path} is not valid Python: restore it, or delete the folder {path.parent}"
        ) from None
