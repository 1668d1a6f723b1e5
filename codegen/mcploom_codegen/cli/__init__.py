"""The `mcploom` command. A subcommand is `command` in the module of its name, imported when used."""

import gc
from importlib import import_module
from typing import Any

import click

from mcploom_codegen.errors import InputError

# The summaries live here so that `--help` imports no subcommand.
SUMMARIES = {
    "schema": "Add a protocol revision or an extension as a model.",
    "generate": "Generate bindings from the models.",
    "diff": "Compare two revisions, or two versions of a server.",
    "new": "Scaffold a server project.",
    "sync": "Bring a contract-first project up to its contract.",
    "snapshot": "Save a server's contract.",
    "client": "Generate a typed client for a server.",
    "run": "Serve a server on stdio or HTTP.",
    "inspect": "Show what a server offers.",
    "call": "Call a tool.",
    "read": "Read a resource.",
    "install": "Register a server in a host's config.",
    "login": "Sign in to a protected server.",
    "logout": "Forget the tokens for a server.",
}


class BadInput(click.ClickException):
    exit_code = 2


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise BadInput(str(error)) from error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mcploom")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Generate, compare, scaffold and run Model Context Protocol code."""
    if ctx.invoked_subcommand != "run":
        # Syntax trees are many small objects that live to the end. Looking for cycles in them is wasted time.
        gc.set_threshold(200_000)
