from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcploom_codegen.cli.options import client_options, out_option
from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import LeadingTargetCommand
from mcploom_codegen.terminal import as_json, echo, echo_json

if TYPE_CHECKING:
    from mcploom.client import Client


@click.command(cls=LeadingTargetCommand)
@click.argument("target")
@click.argument("name", metavar="TOOL")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--arguments", "-a", "given", metavar="JSON|FILE|-", help="A JSON object of arguments.")
@click.option("--prompt", is_flag=True, help="Get the prompt of that name instead.")
@out_option
@client_options
def command(
    target: str,
    name: str,
    words: tuple[str, ...],
    given: str | None,
    prompt: bool,
    out: Path | None,
    json: bool,
    **options: Any,
) -> None:
    """Call TOOL on TARGET. Each value gets the type that the tool's schema gives it.

    TARGET is file.py[:name], module:name, a URL, config.json#server, or, last on the line, -- command args.

    \b
    count=3            a number, or a string if the schema allows one
    tag=a tag=b        a list
    filter.state=open  a member of an object
    note:=null         JSON, sent as it is
    """
    from mcploom_codegen.terminal import content
    from mcploom_codegen.terminal.arguments import parse_arguments
    from mcploom_codegen.terminal.session import Session

    content.check_out(out, json=json)
    base = {} if given is None else _read_object(given)
    session = Session(target, **options)

    async def call(client: "Client") -> dict[str, Any]:
        arguments = parse_arguments(
            words, await _schema(client, "prompts" if prompt else "tools", name), base
        )
        send = client.get_prompt if prompt else client.call_tool
        return (await send(name, arguments, on_progress=session.progress.update)).to_wire()

    result = session.run(call)
    failed = bool(result.get("isError"))
    if failed:
        session.show_stderr()
    messages = result.get("messages", []) if prompt else []
    blocks = [message["content"] for message in messages] if prompt else result["content"]
    if "structuredContent" in result and not any("text" in block for block in blocks):
        blocks = [*blocks, {"text": as_json(result["structuredContent"])}]
    if json:
        echo_json(result)
    elif out and not failed:
        content.save(blocks, out)
    else:
        for index, block in enumerate(blocks):
            speaker = f"{messages[index]['role']}: " if prompt else ""
            echo(speaker + content.as_text(block), err=failed)
    if failed:
        raise click.exceptions.Exit(1)


async def _schema(client: "Client", kind: str, name: str) -> Any:
    from mcploom_codegen.terminal.arguments import suggest
    from mcploom_codegen.terminal.tables import input_schema

    offered = getattr(client.server_capabilities, kind) is not None
    listed = getattr(await getattr(client, f"list_{kind}")(), kind) if offered else []
    for entry in listed:
        if entry.name == name:
            return input_schema(kind, entry.to_wire())
    raise InputError(f"there is no {kind[:-1]} {name!r}. {suggest(name, (entry.name for entry in listed))}")


def _read_object(given: str) -> dict[str, Any]:
    import json

    from mcploom_codegen.terminal.arguments import parse_json

    try:
        if not given.lstrip().startswith(("{", "[")):
            with click.open_file(given, "rb") as file:
                data = file.read()
            given = data.decode(json.detect_encoding(data))
        value = parse_json(given)
    except OSError as error:
        raise InputError(f"cannot read {given}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"--arguments: {error}") from None
    if not isinstance(value, dict):
        raise InputError("--arguments must hold a JSON object")
    return value
