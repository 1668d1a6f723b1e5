import keyword
import os
from pathlib import Path

import click

from mcploom_codegen.cli.options import server_options
from mcploom_codegen.errors import InputError
from mcploom_codegen.files import read_bytes, write_file
from mcploom_codegen.pipeline.names import RESERVED_CLASSES, pascal_case
from mcploom_codegen.pipeline.output import MARK
from mcploom_codegen.targets import TargetCommand, fetch_contract
from mcploom_codegen.terminal import echo


@click.command(cls=TargetCommand)
@click.argument("target")
@click.option(
    "--out",
    required=True,
    metavar="FILE.py",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The module to write.",
)
@click.option(
    "--name", metavar="CLASS", help="The name of the class.  [default: after the file, as in GitClient]"
)
@click.option("--check", is_flag=True, help="Write nothing, and fail if the file does not match the server.")
@server_options
def command(
    target: str, out: Path, name: str | None, check: bool, env: dict[str, str], headers: dict[str, str]
) -> None:
    """Write a module with a typed method for each tool, prompt and resource template of TARGET."""
    if out.suffix != ".py":
        raise InputError(
            f"--out must name a Python file, such as {out.with_suffix('.py') if out.name else 'api.py'}"
        )
    name = _class_name(name, out)
    saved = _saved(out)
    if saved is None and check:
        raise click.ClickException(f"there is no {out}: run this without --check to write it")
    contract = fetch_contract(target, env=env, headers=headers)

    from mcploom_codegen.typed.client import digest, drift, generate_client

    text, interface = generate_client(contract, name)
    # Parsing a large client is slow, and one for another contract is replaced in any case.
    if saved is not None and (check or digest(contract).encode() in saved):
        if not (differences := drift(saved, text)):
            echo(f"{out} is up to date.")
            return
        if check:
            echo("\n".join(differences))
            raise click.ClickException(
                f"{out} does not match the server: run this without --check to update it"
            )
    for warning in interface.warnings:
        echo(f"warning: {warning}", err=True)
    write_file(out, text)
    count = len(interface.operations)
    echo(f"Wrote {out}: {name} and Sync{name}, with {count} method{'s' * (count != 1)}.")


def _class_name(given: str | None, out: Path) -> str:
    from mcploom_codegen.typed.interface import RESERVED_CLASSES as IMPORTED

    name = given or (pascal_case(out.stem, "Server").removesuffix("Client") or "Server") + "Client"
    is_taken = name in RESERVED_CLASSES | IMPORTED
    if is_taken and not given:
        return "ServerClient"
    if is_taken or keyword.iskeyword(name) or not (name.isidentifier() and name[0].isupper()):
        raise InputError(f"{name!r} cannot name the class: choose a name such as GitClient")
    return name


def _saved(out: Path) -> bytes | None:
    if not os.path.exists(out):
        return None
    content = read_bytes(out)
    if content.strip() and MARK.encode() not in content[:4000]:
        raise InputError(f"mcploom did not generate {out}; move it, or choose another file")
    return content
