"""The config files of Claude Desktop, Claude Code, Cursor and VS Code, and dicts of the same shapes."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from io import StringIO
from pathlib import Path
from typing import Any, Self

from mcploom.client import Client, Stdio
from mcploom.errors import ConfigError
from mcploom.host import jsonc

_URL_KEYS = ("url", "serverUrl", "httpUrl")
_HIDING_KEYS = ("disabledTools", "excludeTools")
_VARIABLE = re.compile(r"\$\{((?:[^{}]|\$\{[^{}]*\})*)\}")


@dataclass(frozen=True)
class Endpoint:
    """How to reach one server."""

    server: Stdio | str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    def client(self, **options: Any) -> Client:
        """A client, which uses the tokens from `mcploom login` unless it has other credentials."""
        if isinstance(self.server, Stdio):
            return Client(self.server, **options)
        if "authorization" not in map(str.lower, self.headers):
            from mcploom.auth import stored_auth

            options.setdefault("auth", stored_auth(self.server))
        return Client(self.server, headers=self.headers, **options)

    def with_headers(self, headers: Mapping[str, str]) -> "Endpoint":
        replaced = set(map(str.lower, headers))
        kept = {name: value for name, value in self.headers.items() if name.lower() not in replaced}
        return Endpoint(self.server, {**kept, **headers})


class Config:
    """Named server entries. Each is checked only when it is used, so a bad one spoils no other."""

    def __init__(
        self, document: Mapping[str, Any], path: Path | None = None, inputs: Mapping[str, str] | None = None
    ) -> None:
        entries = _find_entries(document, path or "The config")
        self.disabled = [name for name, entry in entries.items() if _is_disabled(entry)]
        self.entries = {name: entry for name, entry in entries.items() if not _is_disabled(entry)}
        self._workspace, self._is_project = _find_workspace(path)
        self._inputs = {**_input_defaults(document), **(inputs or {})}

    @classmethod
    def read(cls, path: str | os.PathLike[str], inputs: Mapping[str, str] | None = None) -> Self:
        file = Path(path).expanduser()
        text, _ = jsonc.read(file)
        return cls(jsonc.parse(text, file), file, inputs)

    def endpoint(self, name: str) -> Endpoint:
        try:
            return self._endpoint(self.entries[name])
        except ConfigError as error:
            raise ConfigError(f"Server {name!r}: {error}") from None

    def shows_tool(self, server: str, tool: str) -> bool:
        """False for a tool that the user has switched off."""
        entry = self.entries[server]
        if not isinstance(entry, Mapping):
            return True
        if entry.get("includeTools") is not None and not _names(entry["includeTools"], tool):
            return False
        return not any(_names(entry.get(key), tool) for key in _HIDING_KEYS)

    def _endpoint(self, entry: Any) -> Endpoint:
        if isinstance(entry, Stdio):
            return Endpoint(entry)
        if isinstance(entry, str):
            entry = {"url": entry}
        if not isinstance(entry, Mapping):
            raise ConfigError("the entry must be an object")
        url = next((entry[key] for key in _URL_KEYS if entry.get(key)), None)
        command = entry.get("command")
        if url and command and not entry.get("type"):
            raise ConfigError('it has both "command" and "url": remove one, or set "type"')
        if command and (not url or self._text(entry["type"], "type") == "stdio"):
            return Endpoint(self._stdio(entry))
        if not url:
            raise ConfigError('it needs a "command" or a "url"')
        url = self._text(url, "url").strip()
        if not url.lower().startswith(("http://", "https://")):
            raise ConfigError('"url" must start with http:// or https://')
        return Endpoint(url, self._table(entry, "headers"))

    def _stdio(self, entry: Mapping[str, Any]) -> Stdio:
        if entry.get("sandboxEnabled"):
            raise ConfigError('it asks for a sandbox ("sandboxEnabled"), and mcploom has none to run it in')
        command = os.path.expanduser(self._text(entry["command"], "command").strip())
        listed = entry.get("args") or []
        if not isinstance(listed, list | tuple):
            raise ConfigError('"args" must be a list')
        env = self._env_file(self._path(entry, "envFile")) | self._table(entry, "env")
        # Launchers such as mcp-remote expand these themselves, which keeps a secret off the command line.
        theirs = env.keys() - os.environ.keys()
        args = [self._text(each, f"args[{index}]", theirs) for index, each in enumerate(listed)]
        if not args:
            command, *args = _split_command_line(command)
        cwd = self._path(entry, "cwd") or (self._workspace if self._is_project else None)
        return Stdio(command, args, env=env, cwd=cwd)

    def _env_file(self, path: Path | None) -> dict[str, str]:
        if path is None:
            return {}
        from dotenv import dotenv_values

        text, _ = jsonc.read(path)
        values = dotenv_values(stream=StringIO(text, newline=None))
        return {name: value for name, value in values.items() if value is not None}

    def _path(self, entry: Mapping[str, Any], key: str) -> Path | None:
        return self._workspace / os.path.expanduser(self._text(entry[key], key)) if entry.get(key) else None

    def _table(self, entry: Mapping[str, Any], key: str) -> dict[str, str]:
        table = entry.get(key) or {}
        if not isinstance(table, Mapping):
            raise ConfigError(f'"{key}" must be an object')
        return {
            self._text(name, key): self._text(value, f"{key}.{name}")
            for name, value in table.items()
            if value is not None
        }

    def _text(self, value: Any, where: str, unexpanded: Container[str] = ()) -> str:
        if isinstance(value, bool):
            return json.dumps(value)
        if isinstance(value, Decimal) and -100 < value.adjusted() < 0:
            return f"{value:f}"  # As it was typed, not as 1E-7.
        if not isinstance(value, str | int | float | Decimal | os.PathLike):
            raise ConfigError(f'"{where}" must be a string')
        return _VARIABLE.sub(
            lambda found: found[0] if found[1] in unexpanded else self._look_up(found[1], where), str(value)
        )

    def _look_up(self, reference: str, where: str) -> str:
        name, has_default, default = reference.partition(":-")
        if name.startswith("input:"):
            value = self._inputs.get(name.removeprefix("input:"))
            fault = f"the input {name.removeprefix('input:')!r} has no value: pass it in inputs="
        else:
            built_in = {
                "workspaceFolder": str(self._workspace),
                "workspaceFolderBasename": self._workspace.name,
                "userHome": str(Path.home()),
                "pathSeparator": os.sep,
                "/": os.sep,
            }
            value = built_in.get(name, os.environ.get(name.removeprefix("env:")))
            fault = f"the environment variable {name.removeprefix('env:')} is not set"
        if has_default and not value:
            return self._text(default, where)
        if value is None:
            raise ConfigError(f'"{where}" uses ${{{reference}}}, but {fault}')
        return value


def _find_entries(document: Mapping[str, Any], source: object) -> dict[str, Any]:
    sections = [
        section
        for holder in _holders(document)
        for key in ("mcpServers", "servers")
        if (section := holder.get(key)) is not None and not _is_entry(section)
    ]
    if not sections:
        bare = {name: entry for name, entry in document.items() if name != "$schema"}
        # An editor's settings hold URLs too, such as that of a proxy.
        has_server = any(_is_entry(each) and not isinstance(each, str) for each in bare.values())
        if not (has_server or all(map(_is_entry, bare.values()))):
            raise ConfigError(f'{source} has no "mcpServers" or "servers" object')
        return bare
    entries: dict[str, Any] = {}
    for section in sections:
        if not isinstance(section, Mapping):
            raise ConfigError(f"{source} must list its servers in an object, by name")
        for name, entry in section.items():
            if entries.setdefault(name, entry) != entry:
                raise ConfigError(f"{source} has two different servers named {name!r}")
    return entries


def _holders(document: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """VS Code's settings.json keeps under "mcp" what its mcp.json keeps at the top."""
    return [each for each in (document, document.get("mcp")) if isinstance(each, Mapping)]


def _is_entry(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(isinstance(value.get(key), str | os.PathLike) for key in ("command", *_URL_KEYS))
    if isinstance(value, str):
        return value.startswith(("http://", "https://", "${"))
    return not isinstance(value, list | int | float | Decimal | None)  # A Stdio, a Server or a Client.


def _names(listed: Any, tool: str) -> bool:
    return tool in listed if isinstance(listed, list | tuple | set) else tool == listed


def _is_disabled(entry: Any) -> bool:
    return isinstance(entry, Mapping) and (
        str(entry.get("disabled")).lower() in ("true", "1")
        or str(entry.get("enabled")).lower() in ("false", "0")
    )


def _input_defaults(document: Mapping[str, Any]) -> dict[str, str]:
    return {
        str(each.get("id")): str(each["default"])
        for holder in _holders(document)
        if isinstance(holder.get("inputs"), list)
        for each in holder["inputs"]
        if isinstance(each, Mapping) and "default" in each
    }


def _find_workspace(path: Path | None) -> tuple[Path, bool]:
    """The folder that a config speaks of, and whether it is a project's, whose servers start there."""
    if path is None:
        return Path.cwd(), False
    folder = Path(os.path.abspath(path)).parent
    in_editor_folder = folder.name in (".vscode", ".cursor")
    workspace = folder.parent if in_editor_folder else folder
    if workspace == Path.home() or folder.name == "User":  # The user's own config serves any project.
        return Path.cwd(), False
    return workspace, in_editor_folder or path.name == ".mcp.json"


def _split_command_line(command: str) -> list[str]:
    """People also write "npx -y server" as the command, where a path with spaces may stand too."""
    try:
        words = shlex.split(command, posix=os.name == "posix")
    except ValueError:
        return [command]
    return words if words and not shutil.which(command) and shutil.which(words[0]) else [command]
