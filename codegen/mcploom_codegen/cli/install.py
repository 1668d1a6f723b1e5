from pathlib import Path

import click

from mcploom_codegen.cli.options import server_options
from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import TargetCommand, parse_target
from mcploom_codegen.terminal import echo, echo_json


@click.command(cls=TargetCommand)
@click.argument("target")
@click.option(
    "--host",
    type=click.Choice(["claude-desktop", "claude-code", "cursor", "vscode"]),
    help="The host whose config to edit.",
)
@click.option("--project", is_flag=True, help="Edit the host's config in this folder instead of the user's.")
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="Edit this file.")
@click.option("--name", help="The server's name in the config.  [default: its own]")
@server_options
@click.option("--force", is_flag=True, help="Replace another entry of that name.")
@click.option("--json", "print_only", is_flag=True, help="Print the config and edit nothing.")
def command(
    target: str,
    host: str | None,
    project: bool,
    config: Path | None,
    name: str | None,
    env: dict[str, str],
    headers: dict[str, str],
    force: bool,
    print_only: bool,
) -> None:
    """Register TARGET in a host's config, and keep the rest of that file as it is.

    With neither --host nor --config, print the entry as JSON.
    """
    from mcploom_codegen.install import configs, entries

    if project and (config or not host):
        raise InputError("--project goes with --host, and without --config")
    path = config.expanduser() if config else configs.config_path(host, project=project) if host else None
    own_name, entry = entries.describe(parse_target(target), host, env, headers)
    name = name or own_name
    if print_only or not path:
        echo_json({configs.section_key(host): {name: entry}})
    elif configs.register(path, host, name, entry, force=force):
        echo(f"Added {name} to {path}. Restart the host to use it.")
    else:
        echo(f"{name} is already in {path}.")
