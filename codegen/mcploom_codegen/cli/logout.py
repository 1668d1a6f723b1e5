import click

from mcploom_codegen.cli.login import url_of
from mcploom_codegen.errors import InputError
from mcploom_codegen.terminal import echo, printable


@click.command()
@click.argument("target", required=False)
@click.option("--all", "everywhere", is_flag=True, help="Sign out of every server.")
def command(target: str | None, everywhere: bool) -> None:
    """Forget the tokens for TARGET, which is a URL or config.json#server, and have them revoked."""
    import anyio

    from mcploom.auth import sign_out
    from mcploom.errors import AuthError

    if everywhere == (target is not None):
        raise InputError("give either a TARGET or --all")
    try:
        resources = anyio.run(sign_out, None if target is None else url_of(target))
    except AuthError as error:
        raise click.ClickException(printable(str(error))) from None
    echo("\n".join(f"Signed out of {resource}" for resource in resources) or "You were not signed in.")
