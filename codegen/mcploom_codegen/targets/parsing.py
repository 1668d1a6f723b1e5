"""What a TARGET on the command line names."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from mcploom_codegen.errors import InputError
from mcploom_codegen.targets.loading import PythonTarget

if TYPE_CHECKING:
    from mcploom.host.config import Config

COMMAND_PREFIX = "stdio:"
FORMS = "file.py[:name], module:name, a URL, a contract file, config.json#server, or -- command args"
_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"


@dataclass(frozen=True)
class ContractTarget:
    path: Path


@dataclass(frozen=True)
class UrlTarget:
    url: str


@dataclass(frozen=True)
class CommandTarget:
    words: Sequence[str]


@dataclass(frozen=True)
class ConfigTarget:
    config: "Config"
    name: str


Target = PythonTarget | ContractTarget | UrlTarget | CommandTarget | ConfigTarget


class TargetCommand(click.Command):
    """A command whose trailing `-- command args` reaches it as one ordinary argument."""

    commands = 1
    """How many of its arguments may take that form."""
    target_leads = False
    """Whether TARGET is the first of several arguments, although this form of it is typed last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        groups: list[list[str]] = [[]]
        for word in args:
            if word == "--" and len(groups) <= self.commands:
                groups.append([])
            else:
                groups[-1].append(word)
        plain, targets = groups[0], [_command_target(words) for words in groups[1:]]
        try:
            return super().parse_args(ctx, targets + plain if self.target_leads else plain + targets)
        except click.MissingParameter as error:
            if not targets:
                raise
            hint = "It goes before --, as all that follows is the server's command."
            raise click.UsageError(f"{error.format_message()} {hint}", ctx) from None


class LeadingTargetCommand(TargetCommand):
    target_leads = True


def _command_target(words: Sequence[str]) -> str:
    return COMMAND_PREFIX + shlex.join(words)


def parse_target(text: str) -> Target:
    """Says what a TARGET names. It imports and starts nothing."""
    if text.startswith(COMMAND_PREFIX):
        return _parse_command(text.removeprefix(COMMAND_PREFIX))
    if text.lower().startswith(("http://", "https://")):
        return _parse_url(text)
    path = Path(os.path.expanduser(text))
    if os.path.isfile(path):
        return PythonTarget(path.absolute(), None) if path.suffix == ".py" else _parse_file(path)
    for mark in re.finditer("#", text):
        if os.path.isfile(file := os.path.expanduser(text[: mark.start()])):
            return _parse_config(Path(file), text[mark.end() :])
    if found := re.fullmatch(rf"(.*\.py):({_DOTTED})", text):
        if not os.path.isfile(file := os.path.expanduser(found[1])):
            raise InputError(f"there is no file {found[1]}")
        return PythonTarget(Path(file).absolute(), found[2])
    if found := re.fullmatch(f"({_DOTTED}):({_DOTTED})", text):
        return PythonTarget(found[1], found[2])
    if re.match(r"[\w.-]+:\d+(/|$)", text):
        raise InputError(f"{text} needs http:// or https:// in front")
    fault = f"{text} is a folder" if os.path.isdir(path) else f"there is no file {text.partition('#')[0]}"
    raise InputError(f"{fault}. A TARGET is {FORMS}")


def _parse_url(text: str) -> UrlTarget:
    try:
        parts = urlsplit(text)
        if parts.port == 0 or not parts.hostname:
            raise ValueError("it names no host and port to connect to")
    except ValueError as error:
        raise InputError(f"{text} is not a valid URL: {error}") from None
    return UrlTarget(text)


def _parse_command(line: str) -> CommandTarget:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"cannot read the command {line}: {error}") from None
    if not words:
        raise InputError("the server's command must follow --")
    if not shutil.which(words[0]):
        raise InputError(f"cannot find the command {words[0]!r}")
    return CommandTarget(words)


def _parse_file(path: Path) -> Target:
    """A contract, unless it is plainly a host's config."""
    from mcploom_codegen.contracts import is_contract

    with suppress(OSError, ValueError, RecursionError):
        if is_contract(json.loads(path.read_bytes())):
            return ContractTarget(path)

    from mcploom.errors import ConfigError
    from mcploom.host import jsonc

    try:
        document = jsonc.parse(jsonc.read(path)[0], path)
    except ConfigError as error:
        hint = "" if ".json" in path.name else f" A TARGET is {FORMS}"
        raise InputError(f"{error}{hint}") from None
    is_config = not is_contract(document) and document.keys() & {"mcpServers", "servers", "mcp"}
    return _parse_config(path, "") if is_config else ContractTarget(path)


def _parse_config(path: Path, name: str) -> ConfigTarget:
    from mcploom.errors import ConfigError
    from mcploom.host.config import Config

    try:
        config = Config.read(path)
    except ConfigError as error:
        raise InputError(str(error)) from None
    if name in config.entries:
        return ConfigTarget(config, name)
    if not name and len(config.entries) == 1:
        return ConfigTarget(config, *config.entries)
    if name in config.disabled:
        raise InputError(f"{name!r} is disabled in {path}")
    fault = f"{path} has no server {name!r}" if name else f"name a server, as in {path}#NAME"
    raise InputError(f"{fault}. It has: {', '.join(config.entries) or 'none'}")


def python_target(text: str) -> PythonTarget:
    target = parse_target(text)
    if not isinstance(target, PythonTarget):
        raise InputError(
            f"this needs a server written in Python, as file.py[:name] or module:name, not {text}"
        )
    return target
