"""Bringing a contract-first project up to its contract."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import libcst as cst
import libcst.matchers as m

from mcploom.files import write_atomically
from mcploom_codegen.contracts import Contract
from mcploom_codegen.errors import InputError
from mcploom_codegen.pipeline import output
from mcploom_codegen.pipeline.render import format_files
from mcploom_codegen.scaffold.generated import generate, servable
from mcploom_codegen.scaffold.handlers import Base, HandlersFile, models_named, parse
from mcploom_codegen.scaffold.imports import imports_of, tidied, with_imports
from mcploom_codegen.typed.interface import Operation, label

_RETIRED = (
    "# No longer in the contract. `mcploom sync` keeps these for as long as the project's code names them."
)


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
            settings = tomllib.loads(_read(path).decode("utf-8-sig")).get("tool", {}).get("mcploom", {})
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
            try:
                write_atomically(path, content)
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from error
        if output.stale_files(self.folder, self.generated):
            output.replace_folder(self.folder, self.generated)


def plan_sync(layout: Layout, contract: Contract) -> Plan:
    folder, path = layout.package / "generated", layout.package / "handlers.py"
    output.check_replaceable(folder)
    original = _read(path)
    handlers = HandlersFile(path, original)
    old = Base.read(_generated_module(folder / "base.py"))
    contract, warnings = servable(contract)
    generated = generate(contract, kept=old.names, reserved=handlers.own_names())
    plan = Plan(folder, generated.files, warnings=warnings + generated.interface.warnings)

    stubs = cst.parse_module(generated.stubs)
    edited = handlers.update(old, stubs)
    if edited is not handlers.module:
        # What the file's encoding lacks can only be in a new string, where an escape means the same.
        content = with_imports(edited, stubs).code.encode(edited.encoding, "backslashreplace")
        plan.edits[path] = tidied(original, content, path)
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
    _keep_retired_models(plan, {**_own_sources(layout.package, folder), **plan.edits})
    return plan


def _keep_retired_models(plan: Plan, sources: dict[Path, bytes]) -> None:
    """A class that the contract dropped stays while code names it, so that the project still imports."""
    path = plan.folder / "models.py"
    if not path.exists() or _read(path) == plan.generated["models.py"].encode():
        return
    old, new = _generated_module(path), cst.parse_module(plan.generated["models.py"])
    current = dict(_definitions(new))
    retired = {name: statement for name, statement in _definitions(old) if name not in current}
    suspects = (file for file, source in sources.items() if any(name.encode() in source for name in retired))
    named = sorted(models_named(parse(sources[file], file) for file in suspects) & retired.keys())
    plan.report += [
        f"models.{name} is no longer in the contract, and stays while your code names it" for name in named
    ]
    for name in named:  # Grows while it is read.
        used = {cst.ensure_type(each, cst.Name).value for each in m.findall(retired[name], m.Name())}
        named += used & retired.keys() - set(named)
    if named:
        kept = [
            statement.with_changes(leading_lines=[]) for name, statement in retired.items() if name in named
        ]
        kept[0] = kept[0].with_changes(
            leading_lines=[cst.EmptyLine(comment=cst.Comment(_RETIRED)), cst.EmptyLine()]
        )
        docstring, *rest = new.body
        whole = new.with_changes(body=[docstring, *imports_of(old), *rest, *kept])
        plan.generated |= format_files({"models.py": whole.code})


def _definitions(module: cst.Module) -> Iterator[tuple[str, cst.BaseStatement]]:
    target = m.SaveMatchedNode(m.Name(), "name")
    alias = m.SimpleStatementLine([m.AnnAssign(target) | m.Assign([m.AssignTarget(target)])])
    for statement in module.body:
        if found := m.extract(statement, m.ClassDef(target) | alias):
            yield cst.ensure_type(found["name"], cst.Name).value, statement


def _own_sources(package: Path, generated: Path) -> dict[Path, bytes]:
    return {path: _read(path) for path in package.rglob("*.py") if generated not in path.parents}


def _generated_module(path: Path) -> cst.Module:
    try:
        return parse(
            _read(path).decode(errors="replace").replace("\r\n", "\n") if path.exists() else "", path
        )
    except InputError as error:
        raise InputError(f"{error}. Restore that file, or delete the folder {path.parent}") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
