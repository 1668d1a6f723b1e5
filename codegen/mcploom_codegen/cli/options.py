"""The options that the commands which reach a server share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

out_option = click.option(
    "--out",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Save the content's exact bytes. With -, write them to a pipe.",
)


def server_options(command: Command) -> Command:
    """Adds `env` and `headers`."""
    command = click.option(
        "--header",
        "-H",
        "headers",
        multiple=True,
        metavar="'NAME: VALUE'",
        callback=_headers,
        help="A header for a server at a URL.",
    )(command)
    return click.option(
        "--env",
        "-e",
        multiple=True,
        metavar="NAME[=VALUE]",
        callback=_variables,
        help="A variable for the server's process. With no value, the one it has here.",
    )(command)


def client_options(command: Command) -> Command:
    """Adds `json`, and the keywords that `terminal.session.run` takes."""
    command = click.option(
        "--verbose", "-v", is_flag=True, help="Show the server's stderr and all its logs."
    )(command)
    command = click.option(
        "--timeout",
        type=float,
        callback=_positive,
        default=60,
        show_default=True,
        metavar="SECONDS",
        help="How long to wait for an answer or for progress.",
    )(command)
    command = click.option("--revision", callback=_revision, help="Speak this protocol revision.")(command)
    command = server_options(command)
    return click.option("--json", is_flag=True, help="Print JSON, as on the wire.")(command)


def _positive(ctx: click.Context, param: click.Parameter, given: float) -> float:
    if not given > 0:
        raise click.BadParameter("it must be more than 0")
    return given


def _headers(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    parts = [each.partition(":") for each in given]
    if not all(name.strip() and colon for name, colon, _ in parts):
        raise click.BadParameter("write it as 'Name: value'")
    return {name.strip(): value.strip() for name, _, value in parts}


def _variables(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    variables = {}
    for name, has_value, value in (each.partition("=") for each in given):
        if not name or not (has_value or name in os.environ):
            raise click.BadParameter(f"{name!r} is not set here: write NAME=VALUE")
        variables[name] = value if has_value else os.environ[name]
    return variables


def _revision(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    from mcploom_protocol import REVISIONS

    if given is not None and given not in REVISIONS:
        raise click.BadParameter(f"choose from {', '.join(REVISIONS)}")
    return given
