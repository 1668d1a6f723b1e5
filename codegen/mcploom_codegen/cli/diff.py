"""`mcploom diff`."""

import shutil
from pathlib import Path

import click

from mcploom_codegen.cli.options import server_options
from mcploom_codegen.diff import compare, render
from mcploom_codegen.targets import TargetCommand

WIDEST = 100


class TwoTargetCommand(TargetCommand):
    commands = 2


@click.command(cls=TwoTargetCommand)
@click.argument("old")
@click.argument("new")
@click.option("--format", type=click.Choice(["text", "markdown", "json", "html"]), default="text")
@click.option("--check", is_flag=True, help="Exit with 1 if a change breaks anyone.")
@click.option("--code", is_flag=True, help="Show the change in the generated Python.")
@click.option("--scan", type=Path, metavar="PATH", help="List the lines of a project that it touches.")
@server_options
def command(
    old: str,
    new: str,
    format: str,
    check: bool,
    code: bool,
    scan: Path | None,
    env: dict[str, str],
    headers: dict[str, str],
) -> None:
    """Compare two protocol revisions, or two versions of an extension or a server.

    A revision is its name, a schema file or a generated package. An extension is a schema file or a model.
    A server is any TARGET: a contract file, file.py[:name], module:name, a URL, config.json#server, or
    -- command args.

    \b
      mcploom diff 2025-11-25 2026-07-28 --scan src
      mcploom diff contract.json server.py --check
      mcploom diff -- uvx my-server@1.0 -- uvx my-server@2.0
    """
    report = compare(old, new, code=code, scan=scan, env=env, headers=headers)
    if format == "text":
        width = min(shutil.get_terminal_size((WIDEST, 24)).columns, WIDEST)
        click.echo(render(report, width=width, color=True), nl=False)
    else:
        click.echo(render(report, format).encode(), nl=False)  # UTF-8, whatever the terminal uses
    if check and report.breaking:
        raise SystemExit(1)
