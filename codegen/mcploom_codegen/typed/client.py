"""The module that `mcploom client` writes, and whether a saved one still matches its server."""

import hashlib
from collections.abc import Hashable
from dataclasses import replace

import libcst as cst

from mcploom_codegen.contracts import Contract
from mcploom_codegen.pipeline.render import format_files, render
from mcploom_codegen.syntax import meaning, statements_of
from mcploom_codegen.typed.interface import Interface
from mcploom_codegen.typed.source import Source


def client_source(contract: Contract, name: str = "ServerClient") -> str:
    """A module with the classes `name` and `Sync<name>`."""
    return generate_client(contract, name)[0]


def generate_client(contract: Contract, name: str) -> tuple[str, Interface]:
    interface = Interface(_without_resources(contract), reserved=(name, f"Sync{name}"))
    source = Source(interface)
    text = render(
        "clients/client.py.jinja",
        name=name,
        digest=digest(contract),
        source=source,
        methods=[source.client_method(operation) for operation in interface.operations],
    )
    return format_files({"client.py": text})["client.py"], interface


def digest(contract: Contract) -> str:
    """What a client's docstring says of the contract that it was made from."""
    return hashlib.sha256(_without_resources(contract).to_text().encode()).hexdigest()[:16]


def _without_resources(contract: Contract) -> Contract:
    """They come and go as a server runs, and `Client.read_resource` needs only their URI."""
    return replace(contract, resources=())


def drift(saved: bytes, fresh: str) -> list[str]:
    """What differs between two client modules. Layout does not count: projects run their own formatters."""
    if saved == fresh.encode():
        return []
    try:
        old = _parts(cst.parse_module(saved))
    except (cst.ParserSyntaxError, SyntaxError, ValueError):
        return ["the file is not valid Python"]
    new = _parts(cst.parse_module(fresh))
    found = [
        f"{name} {'is new' if name not in old else 'is gone' if name not in new else 'has changed'}"
        for name in {**new, **old}
        if name and old.get(name) != new.get(name)
    ]
    if old[""] != new[""] and not found:
        return ["the contract has changed, though no signature has"]
    # The sync class repeats the other.
    return [line for line in found if line.removeprefix("Sync") == line or line[4:] not in found]


def _parts(module: cst.Module) -> dict[str, list[Hashable]]:
    """Each method and each type. The module's docstring, which names the contract, is under no name."""
    parts: dict[str, list[Hashable]] = {"": []}
    for statement in statements_of(module):
        if isinstance(statement, cst.ClassDef):
            name = statement.name.value
            parts[name] = [*map(meaning, statement.bases)]
            for member in statements_of(statement.body):
                place = f"{name}.{member.name.value}" if isinstance(member, cst.FunctionDef) else name
                parts.setdefault(place, []).append(meaning(member))
        elif not isinstance(statement, cst.Import | cst.ImportFrom):
            parts[""].append(meaning(statement))
    return parts
