from pathlib import Path

import click

from mcploom_codegen.cli.options import server_options
from mcploom_codegen.contracts import Contract
from mcploom_codegen.targets import TargetCommand, fetch_contract
from mcploom_codegen.terminal import echo


@click.command(cls=TargetCommand)
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option(
    "--from", "target", metavar="TARGET", help="First replace the project's contract with that of TARGET."
)
@click.option("--check", is_flag=True, help="Write nothing, and fail if something would change.")
@server_options
def command(
    folder: Path, target: str | None, check: bool, env: dict[str, str], headers: dict[str, str]
) -> None:
    """Regenerate a contract-first project, and bring its handlers' signatures up to its contract."""
    from mcploom_codegen.scaffold.sync import Layout, plan_sync

    layout = Layout.find(folder)
    contract = (
        Contract.read(layout.contract) if target is None else fetch_contract(target, env=env, headers=headers)
    )
    plan = plan_sync(layout, contract)
    saved = contract.to_text().encode()
    if target is not None and not (layout.contract.is_file() and layout.contract.read_bytes() == saved):
        plan.edits[layout.contract] = saved
    stale = plan.stale()
    if stale and check:
        echo("\n".join(f"{path} is out of date" for path in stale))
        raise click.ClickException("the project is behind its contract: run mcploom sync")
    plan.apply()
    for warning in plan.warnings if stale else ():
        echo(f"warning: {warning}", err=True)
    echo("\n".join([*plan.report, "The project matches its contract." if stale else "Nothing to change."]))
