import os
import shlex
from pathlib import Path

import click

from mcploom_codegen.cli.options import server_options
from mcploom_codegen.scaffold.create import LAYERS, project_files
from mcploom_codegen.scaffold.project import Origin, Project
from mcploom_codegen.scaffold.templates import check_vacant, write_project
from mcploom_codegen.targets import TargetCommand, fetch_contract
from mcploom_codegen.terminal import echo


@click.command(cls=TargetCommand)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--template",
    "-t",
    default="decorators",
    show_default=True,
    metavar="NAME|FOLDER",
    help=f"One of {', '.join(LAYERS)}, or a folder of your own.",
)
@click.option(
    "--from", "target", metavar="TARGET", help="Generate models and handlers for the contract of TARGET."
)
@click.option("--name", help="The name of the project and of its script.  [default: that of DIR]")
@server_options
def command(
    folder: Path,
    template: str,
    target: str | None,
    name: str | None,
    env: dict[str, str],
    headers: dict[str, str],
) -> None:
    """Make a server project in DIR, which must be new or empty."""
    check_vacant(folder)
    project, origin = Project.named(name or folder.resolve().name), Origin.find()
    contract = None if target is None else fetch_contract(target, env=env, headers=headers)
    files, warnings = project_files(project, origin, template, contract)
    write_project(folder, files)
    for warning in warnings:
        echo(f"warning: {warning}", err=True)
    renamed = "" if project.name == folder.name else f" {project.name}"
    echo(f"Made the project{renamed} in {folder}{os.sep}. Its Python package is {project.package}.")
    if template in LAYERS:
        reach = ", which only this machine can reach" if origin.local_folder else ""
        echo(f"It depends on {origin.requirement}{reach}.")
        echo(
            f"\n  cd {shlex.quote(str(folder))}\n  uv run pytest\n  uv run mcploom inspect -- {project.name}"
        )
