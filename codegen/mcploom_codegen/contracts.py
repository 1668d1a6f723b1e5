"""A contract: what a server offers, as on the wire, and the file that it is saved in."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from mcploom_codegen.errors import InputError
from mcploom_codegen.files import read_bytes, write_file

Wire = dict[str, Any]

FORMAT_KEY = "mcploomContract"
FORMAT_VERSION = 1
# Each list of a contract, and the key that tells its entries apart.
IDENTITY = {"tools": "name", "prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}
# A tool's schemas, and what Python models and the APIs of model vendors call them.
_SCHEMAS = {"inputSchema": ("input_schema", "parameters"), "outputSchema": ("output_schema",)}


@dataclass(frozen=True)
class Contract:
    """Wire objects, in the order in which they were listed."""

    tools: Sequence[Wire] = ()
    prompts: Sequence[Wire] = ()
    resources: Sequence[Wire] = ()
    resource_templates: Sequence[Wire] = ()

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        return cls.from_wire(read_json(Path(path)), source=str(path))

    @classmethod
    def from_wire(cls, data: Any, *, source: str = "the contract") -> Self:
        """Takes an object with any of the four lists, or a JSON-RPC response that holds one."""
        if not is_contract(data):
            raise InputError(f"{source} is not a contract: expected an object with {', '.join(IDENTITY)}")
        body = _unwrap(data)
        version = body.get(FORMAT_KEY, FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise InputError(
                f"{source} has contract format {version!r}, and this mcploom reads format {FORMAT_VERSION}: "
                "upgrade mcploom"
            )
        contract = cls(
            *(_entries(body.get(kind), key, f"{source}: {kind}") for kind, key in IDENTITY.items())
        )
        for tool in contract.tools:
            for key, lookalikes in _SCHEMAS.items():
                if key not in tool and (found := next(filter(tool.get, lookalikes), None)):
                    raise InputError(
                        f"{source}: tool {tool['name']!r} has {found}, which on the wire is {key}: "
                        "rename it, or save the contract with `mcploom snapshot`"
                    )
                if not isinstance(tool.get(key), dict | bool | None):
                    raise InputError(f"{source}: the {key} of tool {tool['name']!r} is not a JSON Schema")
        for prompt in contract.prompts:
            _entries(prompt.get("arguments"), "name", f"{source}: prompt {prompt['name']!r}: arguments")
        return contract

    def to_wire(self) -> dict[str, list[Wire]]:
        """The four lists under their wire keys, each sorted by name or URI."""
        lists = (self.tools, self.prompts, self.resources, self.resource_templates)
        return {
            kind: sorted(entries, key=lambda entry: entry[key])
            for (kind, key), entries in zip(IDENTITY.items(), lists, strict=True)
        }

    def to_text(self) -> str:
        """The saved form. It does not depend on the order in which a server lists entries or keys."""
        document = {FORMAT_KEY: FORMAT_VERSION, **self.to_wire()}
        text = json.dumps(document, indent=2, sort_keys=True, ensure_ascii=False)
        # JSON may hold half a surrogate pair, which UTF-8 cannot: that stays an escape.
        return text.encode(errors="backslashreplace").decode() + "\n"

    def save(self, path: str | PathLike[str]) -> None:
        write_file(Path(path), self.to_text())


def is_contract(data: Any) -> bool:
    return isinstance(data, Mapping) and any(key in _unwrap(data) for key in (*IDENTITY, FORMAT_KEY))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to read") from error


def _unwrap(data: Mapping[str, Any]) -> Mapping[str, Any]:
    result = data.get("result")
    return result if isinstance(result, Mapping) and IDENTITY.keys().isdisjoint(data) else data


def _entries(entries: Any, key: str, where: str) -> tuple[Wire, ...]:
    if entries is None:
        return ()
    if not isinstance(entries, list | tuple):
        raise InputError(f"{where} must be a list")
    found: dict[str, Wire] = {}
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict) or not isinstance(entry.get(key), str):
            raise InputError(f"{where}[{index}] must be an object with a {key}")
        if found.setdefault(entry[key], entry) != entry:
            raise InputError(f"{where} has two different entries with the {key} {entry[key]!r}")
    return tuple(found.values())
