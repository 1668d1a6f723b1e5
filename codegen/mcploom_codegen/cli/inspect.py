from typing import TYPE_CHECKING, Any

import click

from mcploom_codegen.cli.options import client_options
from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import ContractTarget, LeadingTargetCommand, contract_of, parse_target
from mcploom_codegen.terminal import echo_json, printable

if TYPE_CHECKING:
    from mcploom.client import Client


@click.command(cls=LeadingTargetCommand)
@click.argument("target")
@click.argument("name", required=False)
@client_options
def command(target: str, name: str | None, json: bool, **options: Any) -> None:
    """Show the tools, prompts and resources of TARGET, or all about the one called NAME.

    TARGET is file.py[:name], module:name, a URL, a contract file, config.json#server, or, last on the line,
    -- command args.
    """
    from mcploom_codegen.contracts import IDENTITY, Contract
    from mcploom_codegen.terminal import tables
    from mcploom_codegen.terminal.arguments import suggest

    document: dict[str, Any]
    if isinstance(parsed := parse_target(target), ContractTarget):
        document = Contract.read(parsed.path).to_wire()
    else:
        from mcploom_codegen.terminal.session import Session

        document = Session(target, **options).run(_describe)
    if name is None:
        return echo_json(document) if json else tables.show_overview(document)

    entries = [(kind, entry[key], entry) for kind, key in IDENTITY.items() for entry in document[kind]]
    found = [(kind, entry) for kind, key, entry in entries if name in (key, entry.get("name"))]
    if not found:
        raise InputError(printable(f"nothing is called {name!r}. {suggest(name, (e[1] for e in entries))}"))
    if json:
        return echo_json({kind: [entry for its, entry in found if its == kind] for kind, _ in found})
    for kind, entry in found:
        tables.show_entry(kind, entry)
    return None


async def _describe(client: "Client") -> dict[str, Any]:
    facts = {
        "revision": client.revision,
        "serverInfo": client.server_info and client.server_info.to_wire(),
        "capabilities": client.server_capabilities.to_wire(),
        "instructions": client.instructions,
    }
    known = {key: value for key, value in facts.items() if value is not None}
    return known | (await contract_of(client)).to_wire()
