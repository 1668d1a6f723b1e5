"""The generated part of a contract-first project, and the handlers that go with it before any is written."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from mcploom.errors import SchemaError
from mcploom.schemas import Validator
from mcploom_codegen.contracts import Contract, Wire
from mcploom_codegen.pipeline.output import MARK
from mcploom_codegen.pipeline.render import format_files, render
from mcploom_codegen.typed.interface import Interface, Names
from mcploom_codegen.typed.source import Source

NOTICE = f"{MARK}. Do not edit: change the project's contract, and run `mcploom sync`."
_SUMMARY_WIDTH = 90
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?])\s")


@dataclass
class Generated:
    interface: Interface
    files: dict[str, str]
    """The content of the folder `generated`."""
    stubs: str
    """A whole handlers file."""


def servable(contract: Contract) -> tuple[Contract, list[str]]:
    """The contract with its schemas in the form that the protocol demands, and warnings."""
    tools, warnings = [], []
    for tool in contract.tools:
        schema = tool.get("inputSchema")
        if not isinstance(schema, dict):
            schema = {"additionalProperties": bool(schema)}
        if schema.get("type") != "object":
            tool = tool | {"inputSchema": schema | {"type": "object"}}
            warnings.append(f'the inputSchema of {tool["name"]!r} lacks "type": "object", so it is added')
        if isinstance(schema := tool.get("outputSchema"), bool):
            tool = tool | {"outputSchema": {} if schema else {"not": {}}}
        warnings += _unusable(tool)
        tools.append(tool)
    return replace(contract, tools=tools), warnings


def _unusable(tool: Wire) -> Iterator[str]:
    """The server checks each call against the schemas, and never lets one pass unchecked."""
    for key in ("inputSchema", "outputSchema"):
        try:
            Validator(tool.get(key) or {})
        except SchemaError as error:
            yield f"every call of {tool['name']!r} will fail until you mend its {key}. {error}"


def generate(
    contract: Contract, *, kept: Mapping[tuple[str, str], Names] | None = None, reserved: Iterable[str] = ()
) -> Generated:
    interface = Interface(contract, kept=kept, reserved=reserved)
    source = Source(interface, prefix="models.")
    context = {
        "notice": NOTICE,
        "source": source,
        "methods": [source.handler_method(operation) for operation in interface.operations],
        "summary": _summary,
    }
    names = ("__init__.py", "models.py", "base.py", "handlers.py")
    files = format_files({name: render(f"handlers/{name}.jinja", **context) for name in names})
    files["contract.json"] = f'{{\n  "$comment": {json.dumps(NOTICE)},{contract.to_text().removeprefix("{")}'
    stubs = files.pop("handlers.py")
    return Generated(interface, files, stubs)


def _summary(description: str) -> str:
    sentence = _SENTENCE_END.split(description.partition("\n")[0], maxsplit=1)[0]
    return textwrap.shorten(sentence, _SUMMARY_WIDTH, placeholder=" ...")
