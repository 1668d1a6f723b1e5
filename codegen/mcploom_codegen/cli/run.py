import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import PythonTarget, TargetCommand, python_target


@click.command(cls=TargetCommand)
@click.argument("target")
@click.option("--http", is_flag=True, help="Serve Streamable HTTP at /mcp instead of stdio.")
@click.option("--host", metavar="ADDRESS", help="The address to bind.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="The port.  [default: 8000]")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Processes to serve with.  [default: 1]")
@click.option(
    "--allowed-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="A name that clients reach it by, for the Host check. Repeatable.",
)
@click.option("--allow-anonymous", is_flag=True, help="Serve beyond loopback although there is no auth.")
@click.option("--reload", is_flag=True, help="Start again when a Python file changes.")
def command(target: str, http: bool, reload: bool, **settings: Any) -> None:
    """Serve TARGET, which is file.py[:name] or module:name.

    The name is that of a Server, or of a function that makes one.
    """
    given = {
        name: value for name, value in settings.items() if value not in (None, ()) and value is not False
    }
    flags = list(_as_flags(given))
    if flags and not http:
        raise InputError(f"{flags[0].partition('=')[0]} needs --http")
    source = python_target(target)
    if reload:
        from mcploom_codegen.targets.reloading import Runner, StdioRunner

        runner = Runner([*source.command(), "--http", *flags]) if http else StdioRunner(source.command())
        runner.serve(_source_folders(source))
        return

    from mcploom.errors import DefinitionError

    server = source.load()
    try:
        server.run("http" if http else "stdio", **given)
    except DefinitionError as error:
        raise InputError(str(error)) from error


def _as_flags(given: dict[str, Any]) -> Iterator[str]:
    flags = {option.name: option.opts[0] for option in command.params}
    for name, value in given.items():
        for each in value if isinstance(value, tuple) else [value]:
            yield flags[name] if each is True else f"{flags[name]}={each}"


def _source_folders(target: PythonTarget) -> list[Path]:
    """Where its imports start and, for a module that is installed, where that lies."""
    spec = (
        importlib.util.find_spec(target.source.partition(".")[0]) if isinstance(target.source, str) else None
    )
    installed = [Path(spec.origin).parent] if spec and spec.has_location and spec.origin else []
    return [target.root(), *(folder for folder in installed if not folder.is_relative_to(target.root()))]
