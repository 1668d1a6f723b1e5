"""The module that `mcploom client` writes, and whether a saved one still matches its server."""

import ast
import hashlib
from dataclasses import replace

from mcploom_codegen.contracts import Contract
from mcploom_codegen.pipeline.render import format_files, render
from mcploom_codegen.typed.interface import Interface
from mcploom_codegen.typed.source import Source


def client_source(contract: Contract, name: str = "ServerClient") -> str:
    """A module with the classes `name` and `Sync<name>`."""
    return generate_client(contract, name)[0]


def generate_client(contract: Contract, name: str) -> tuple[str, Interface]:
    # Resources come and go as a server runs, and `Client.read_resource` needs only their URI.
    contract = replace(contract, resources=())
    interface = Interface(contract, reserved=(name, f"Sync{name}"))
    source = Source(interface)
    text = render(
        "clients/client.py.jinja",
        name=name,
        digest=hashlib.sha256(contract.to_text().encode()).hexdigest()[:16],
        source=source,
        methods=[source.client_method(operation) for operation in interface.operations],
    )
    return format_files({"client.py": text})["client.py"], interface


def drift(saved: str | bytes, fresh: str) -> list[str]:
    """What differs between two client modules. Layout does not count: projects run their own formatters."""
    try:
        old = _parts(ast.parse(saved))
    except (SyntaxError, ValueError):
        return ["the file is not valid Python"]
    new = _parts(ast.parse(fresh))
    found = [
        f"{name} {'is new' if name not in old else 'is gone' if name not in new else 'has changed'}"
        for name in {**new, **old}
        if name and old.get(name) != new.get(name)
    ]
    if old[""] != new[""] and not found:
        return ["the contract has changed, though no signature has"]
    # The sync class repeats the other.
    return [line for line in found if line.removeprefix("Sync") == line or line[4:] not in found]


def _parts(module: ast.Module) -> dict[str, str]:
    """Each method and each type. The module's docstring, which names the contract, is under no name."""
    for node in ast.walk(module):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = " ".join(str(node.value.value).split())
    parts = {"": ""}
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            methods = [each for each in node.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)]
            node.body = [each for each in node.body if each not in methods]
            parts[node.name] = ast.dump(node)
            parts |= {f"{node.name}.{method.name}": ast.dump(method) for method in methods}
        elif not isinstance(node, ast.Import | ast.ImportFrom):
            parts[""] += ast.dump(node)
    return parts
