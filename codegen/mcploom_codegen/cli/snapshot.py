"""`mcploom snapshot`."""

from pathlib import Path

import click

from mcploom_codegen.cli.options import server_options
from mcploom_codegen.contracts import is_contract, read_json
from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import TargetCommand, fetch_contract


@click.command(cls=TargetCommand)
@click.argument("target")
@click.option("--out", "-o", type=Path, metavar="FILE", help="Where to save it. By default it is printed.")
@server_options
def command(target: str, out: Path | None, env: dict[str, str], headers: dict[str, str]) -> None:
    """Save a server's tools, prompts, resources and templates, sorted so that they diff well.

    TARGET is file.py[:name], module:name, a URL, a contract file, config.json#server, or -- command args.
    """
    if out and out.is_file() and out.stat().st_size and not _holds_contract(out):
        raise InputError(f"{out} exists and is not a contract: name another file, or delete it first")
    contract = fetch_contract(target, env=env, headers=headers)
    if out is None:
        click.echo(contract.to_text().encode(), nl=False)
        return
    contract.save(out)
    counts = (f"{kind}: {len(entries)}" for kind, entries in contract.to_wire().items() if entries)
    click.echo(f"Wrote {out} ({', '.join(counts) or 'the server offers nothing'})")


def _holds_contract(path: Path) -> bool:
    try:
        return is_contract(read_json(path))
    except InputError:
        return False
