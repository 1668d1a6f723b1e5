from pathlib import Path
from typing import Any

import click

from mcploom_codegen.cli.options import client_options, out_option
from mcploom_codegen.targets import LeadingTargetCommand
from mcploom_codegen.terminal import echo, echo_json


@click.command(cls=LeadingTargetCommand)
@click.argument("target")
@click.argument("uri")
@out_option
@client_options
def command(target: str, uri: str, out: Path | None, json: bool, **options: Any) -> None:
    """Read the resource at URI from TARGET.

    TARGET is file.py[:name], module:name, a URL, config.json#server, or, last on the line, -- command args.
    """
    from mcploom_codegen.terminal import content
    from mcploom_codegen.terminal.session import Session

    content.check_out(out, json=json)
    session = Session(target, **options)
    result = session.run(
        lambda client: client.read_resource(uri, on_progress=session.progress.update)
    ).to_wire()
    if json:
        echo_json(result)
    elif out:
        content.save(result["contents"], out)
    else:
        for part in result["contents"]:
            echo(content.as_text(part))
