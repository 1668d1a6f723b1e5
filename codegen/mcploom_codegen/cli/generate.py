"""`mcploom generate`: bindings from the models."""

import keyword
from pathlib import Path

import click

from mcploom_codegen.errors import InputError
from mcploom_codegen.files import read_bytes
from mcploom_codegen.pipeline.output import check_replaceable, replace_folder, stale_files
from mcploom_codegen.terminal import printable

_PATH = click.Path(path_type=Path)


@click.command()
@click.option(
    "--out", type=_PATH, metavar="DIR", help="Write the package into DIR. [default: a checkout's generated/]"
)
@click.option(
    "--package", default="mcploom_protocol", metavar="NAME", show_default=True, help="The package's name."
)
@click.option(
    "--schema", type=_PATH, metavar="FILE", help="Also generate from this schema, with its descriptions."
)
@click.option("--revision", metavar="DATE", help="The revision that --schema is.")
@click.option("--extension", metavar="ID", help="The extension that --schema is, such as com.example/notes.")
@click.option("--overlay", type=_PATH, metavar="FILE", help="An overlay for --schema.")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if the package is out of date.")
def command(
    out: Path | None,
    package: str,
    schema: Path | None,
    revision: str | None,
    extension: str | None,
    overlay: Path | None,
    check: bool,
) -> None:
    """Generate bindings from the embedded models, and from those in ./schema."""
    # Imported here so that --help is quick.
    from rich.console import Console

    from mcploom_codegen.bindings import generate_bindings
    from mcploom_codegen.models.library import enclosing_checkout, project_library

    if not (package.isidentifier() and package.isascii()) or keyword.iskeyword(package):
        raise InputError(f"--package takes a name that Python can import, not {package!r}")
    if schema is None and (revision or extension or overlay):
        raise InputError(
            "--revision, --extension and --overlay describe a schema, so they need --schema FILE"
        )
    if out is None and schema is not None:
        raise InputError(
            "--schema needs --out DIR; to add a revision to a checkout, use `mcploom schema add`"
        )
    if out is None:
        root = enclosing_checkout()
        if root is None:
            raise InputError("outside a checkout of mcploom, say where the package goes with --out DIR")
        out = root / "generated"
    folder = out / package
    if not check:
        check_replaceable(folder)
    library = project_library()
    library.check_overlays()
    if schema:
        content = read_bytes(schema)
        name = library.name_for(content, str(schema), revision, extension)
        library.add(library.derive(content, str(schema), name), overlay)
    with Console(stderr=True).status("Reading the models") as status:
        bindings = generate_bindings(library, status.update)
    for warning in bindings.warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
    stale = stale_files(folder, bindings.files)
    if check and stale:
        click.echo(
            "\n".join([f"{folder} is out of date; run `mcploom generate`:", *(f"  {name}" for name in stale)])
        )
        raise SystemExit(1)
    if not stale:
        click.echo(f"{folder} is up to date.")
        return
    replace_folder(folder, bindings.files)
    click.echo(f"Wrote {folder}: revisions {', '.join(model.name for model in library.revisions)}.")
