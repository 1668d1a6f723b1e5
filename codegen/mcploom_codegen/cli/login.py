import os
from typing import Any

import click

from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import endpoint_of, parse_target
from mcploom_codegen.terminal import echo, printable


@click.command()
@click.argument("target", required=False)
@click.option("--scope", "scopes", multiple=True, help="Ask for these scopes too.")
@click.option("--client-id", help="A client that is registered with the authorization server.")
@click.option("--client-secret", envvar="MCPLOOM_CLIENT_SECRET", show_envvar=True, help="Its secret, if any.")
@click.option("--client-metadata-url", metavar="URL", help="A client ID metadata document that you host.")
@click.option("--redirect-uri", metavar="URL", help="The redirect URI that the client is registered with.")
@click.option("--issuer", metavar="URL", help="Sign in at this authorization server and no other.")
@click.option("--allow-private", is_flag=True, help="Let a remote server name a private address.")
@click.option("--no-browser", is_flag=True, help="Print the link, and read the URL that it leads to.")
def command(target: str | None, scopes: tuple[str, ...], no_browser: bool, **options: Any) -> None:
    """Sign in to TARGET, which is a URL or config.json#server. With no TARGET, list the logins.

    The other commands and Host then use the tokens, and refresh them.
    """
    import anyio

    from mcploom.auth import OAuth
    from mcploom.errors import AuthError, DefinitionError

    if target is None:
        list_logins()
        return
    if no_browser:
        options["browser"] = ask_for_final_url
    try:
        login = anyio.run(OAuth(scopes=" ".join(scopes), **options).sign_in, url_of(target))
    except DefinitionError as error:
        raise InputError(str(error)) from None
    except AuthError as error:
        raise click.ClickException(printable(str(error))) from None
    echo(f"Signed in to {login.resource}")


def url_of(target: str) -> str:
    server = endpoint_of(parse_target(target)).server
    if not isinstance(server, str):
        raise InputError(
            f"{target} is not at a URL. A local server takes its credentials from its environment"
        )
    return server


def list_logins() -> None:
    from mcploom.auth import FileStore

    lines = [
        f"{login.resource}  at {login.issuer.issuer}  {' '.join(login.scopes)}".rstrip()
        for login in FileStore().logins()
        if login.tokens
    ]
    echo("\n".join(sorted(lines)) or "You are not signed in to any server.")


async def ask_for_final_url(url: str) -> str | None:
    """A browser on this machine reaches the listener. From another, the user brings its URL back."""
    import anyio.to_thread

    echo(f"Visit this link in any browser:\n\n  {url}\n", err=True)
    echo("If it ends on a page that does not load, paste that page's URL here.", err=True)
    return await anyio.to_thread.run_sync(read_answer, abandon_on_cancel=True)


def read_answer() -> str | None:
    # Not sys.stdin: a thread that is left waiting there holds a lock that Python needs in order to exit.
    with open(os.dup(0), "rb", buffering=0) as keyboard:
        return next(filter(None, (line.decode(errors="replace").strip() for line in keyboard)), None)
