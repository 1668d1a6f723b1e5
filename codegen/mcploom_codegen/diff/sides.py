"""What an argument of `diff` stands for: a server's contract, a protocol revision or an extension."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mcploom_codegen.contracts import Contract, is_contract, read_json
from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import endpoint_of, fetch_contract, parse_target

if TYPE_CHECKING:
    from mcploom.server import Server
    from mcploom_codegen.diff.protocols import Protocol

Side: TypeAlias = "str | os.PathLike[str] | Contract | Mapping[str, Any] | Server[Any]"

_SCHEMA_KEYS = {"$defs", "definitions", "mcploom_model"}


def read_sides(
    sides: Sequence[Side], env: Mapping[str, str], headers: Mapping[str, str]
) -> "list[Contract | Protocol]":
    """`env` goes to each server that is started here, and `headers` to each one at a URL."""
    found = [_read_at_rest(side) for side in sides]
    live = [each for each in found if isinstance(each, str)]
    at_url = {
        each: isinstance(endpoint_of(parse_target(each)).server, str) for each in live if env or headers
    }
    if env and all(at_url.values()):
        raise InputError("--env is for a server that is started here, and neither side is one")
    if headers and not any(at_url.values()):
        raise InputError("--header is for a server at a URL, and neither side is one")

    def fetched(target: str) -> Contract:
        return (
            fetch_contract(target, headers=headers) if at_url.get(target) else fetch_contract(target, env=env)
        )

    return [fetched(each) if isinstance(each, str) else each for each in found]


def kind_of(side: "Contract | Protocol") -> str:
    if isinstance(side, Contract):
        return "a server"
    return "an extension" if side.extension else "a protocol revision"


def _read_at_rest(side: Side) -> "Contract | Protocol | str":
    """What a side holds, or the TARGET that has to be asked."""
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
        return side
    return fetch_contract(side)


def label_of(side: Side, otherwise: str) -> str:
    """A report is often posted for others to read, so it leaves out the secrets that a URL can hold."""
    if not isinstance(side, str | os.PathLike):
        return otherwise
    return re.sub(r"(https?://)(?:[^/\s]*@)?([^?\s]*)\S*", r"\1\2", os.fspath(side).removeprefix("stdio:"))
