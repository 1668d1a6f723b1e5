"""What an argument of `diff` stands for: a server's contract or a protocol revision."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mcploom_codegen.contracts import Contract, is_contract, read_json
from mcploom_codegen.errors import InputError

if TYPE_CHECKING:
    from mcploom.server import Server
    from mcploom_codegen.diff.protocols import Protocol

Side: TypeAlias = "str | os.PathLike[str] | Contract | Mapping[str, Any] | Server[Any]"

_SCHEMA_KEYS = {"$defs", "definitions", "mcploom_model"}


def read_side(side: Side) -> "Contract | Protocol":
    if isinstance(side, Contract):
        return side
    if isinstance(side, Mapping):
        return Contract.from_wire(side)
    if isinstance(side, str | os.PathLike):
        side = os.fspath(side)
        path, document = Path(os.path.expanduser(side)), None
        is_pipe = os.path.exists(path) and path.is_fifo()  # such as <(git show main:contract.json)
        if is_pipe:
            document = read_json(path)
        elif os.path.isfile(path) and path.suffix != ".py":
            with suppress(InputError):  # A host's config may have comments, and is read as a TARGET.
                document = read_json(path)
        is_schema = isinstance(document, dict) and not _SCHEMA_KEYS.isdisjoint(document)
        if is_contract(document) or (is_pipe and not is_schema):
            return Contract.from_wire(document, source=side)
        if is_schema or os.path.isdir(path) or re.fullmatch(r"\d{4}-\d\d-\d\d", side):
            from mcploom_codegen.diff.protocols import read_protocol

            return read_protocol(path, document)

    from mcploom_codegen.targets import fetch_contract

    return fetch_contract(side)


def label_of(side: Side, otherwise: str) -> str:
    """A report is often posted for others to read, so it leaves out the secrets that a URL can hold."""
    if not isinstance(side, str | os.PathLike):
        return otherwise
    return re.sub(r"(https?://)(?:[^/\s]*@)?([^?\s]*)\S*", r"\1\2", os.fspath(side).removeprefix("stdio:"))
