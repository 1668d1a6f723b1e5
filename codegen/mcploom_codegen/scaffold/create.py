"""The files of a new project."""

import tempfile
from dataclasses import asdict
from pathlib import Path

from mcploom_codegen.assets import asset_folder
from mcploom_codegen.contracts import Contract
from mcploom_codegen.errors import InputError
from mcploom_codegen.scaffold.project import Origin, Project
from mcploom_codegen.scaffold.templates import File, render_folder, write_files
from mcploom_codegen.targets import fetch_contract

CONTRACT_FILE = "contract.json"
# Each template is these folders of templates/projects, laid over one another.
LAYERS = {
    "decorators": ("common", "notes", "decorators"),
    "skeleton": ("common", "notes", "skeleton"),
    "http": ("common", "notes", "decorators", "http"),
}
CONTRACT_LAYERS = {"decorators": ("common", "contract"), "http": ("common", "contract", "http")}


def project_files(
    project: Project, origin: Origin, template: str, contract: Contract | None
) -> tuple[dict[str, File], list[str]]:
    """The files by path, and warnings. `template` is the name of one of ours, or a folder."""
    context = (
        asdict(project) | asdict(origin) | {"template": template, "contract_first": contract is not None}
    )
    files: dict[str, File] = {}
    for folder in _folders(template, contract is not None):
        files |= render_folder(folder, context)
    if not files:
        raise InputError(f"the template {template} holds no files")
    if contract is not None:
        from mcploom_codegen.scaffold.generated import generate, servable

        contract, warnings = servable(contract)
        generated = generate(contract)
        package = f"src/{project.package}"
        texts = {f"{package}/generated/{name}": text for name, text in generated.files.items()}
        texts |= {f"{package}/handlers.py": generated.stubs, CONTRACT_FILE: contract.to_text()}
        return files | {
            name: File(text.encode()) for name, text in texts.items()
        }, warnings + generated.interface.warnings
    if template in LAYERS:
        files[CONTRACT_FILE] = File(_snapshot(project, files).to_text().encode())
    return files, []


def _folders(template: str, contract_first: bool) -> list[Path]:
    if template not in LAYERS:
        if not Path(template).expanduser().is_dir():
            raise InputError(f"the template {template!r} is neither a folder nor one of {', '.join(LAYERS)}")
        return [Path(template).expanduser()]
    layers = CONTRACT_LAYERS if contract_first else LAYERS
    if template not in layers:
        raise InputError(
            f"--from generates a base class of its own, so it cannot go with the {template} template"
        )
    return [asset_folder("templates") / "projects" / layer for layer in layers[template]]


def _snapshot(project: Project, files: dict[str, File]) -> Contract:
    """The contract as the new server itself gives it, which also shows that it starts."""
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), files)
        return fetch_contract(str(Path(folder, "src", project.package, "server.py")))
