"""The entry that tells a host how to start or reach a TARGET."""

import os
import re
import shutil
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcploom.host.registry import legal
from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import CommandTarget, ConfigTarget, PythonTarget, Target, UrlTarget, endpoint_of

Entry = dict[str, Any]

_LAUNCHERS = re.compile(r"npx|bunx|uvx?|pipx|node|bun|deno|python[\d.]*|docker|run|tool|env|-.*|.*=.*")


def describe(
    target: Target, host: str | None, env: Mapping[str, str], headers: Mapping[str, str]
) -> tuple[str, Entry]:
    """A name for a server, and its entry. Paths are absolute, since a host starts in a folder of its own."""
    if isinstance(target, ConfigTarget) and re.search(
        r"\$\{|envFile", str(target.config.entries[target.name])
    ):
        raise InputError(
            f"{target.name!r} uses variables, which each host reads differently: copy it by hand"
        )
    endpoint = endpoint_of(target, env, headers)
    server = endpoint.server
    entry: Entry
    if isinstance(server, str):
        if host == "claude-desktop":
            raise InputError("Claude Desktop's config takes no URL: add it under Settings, Connectors")
        entry = {
            "type": "sse" if _is_sse(target, server) else "http",
            "url": server,
            "headers": dict(endpoint.headers),
        }
    else:
        folder = os.path.abspath(server.cwd or ".")
        command = _anchored(os.fspath(server.command), folder)
        entry = {
            "type": "stdio",
            "command": shutil.which(command) or command,
            "args": [_anchored(os.fspath(each), folder) for each in server.args],
            "env": dict(server.env or {}),
            "cwd": server.cwd and folder,
        }
        if isinstance(target, PythonTarget):
            entry["env"] = {**_import_path(target), **env}  # Not all of ours, which a call gives it.
    if host == "claude-desktop":
        del entry["type"]
    return _name(target, env), {key: value for key, value in entry.items() if value or key == "args"}


def _is_sse(target: Target, url: str) -> bool:
    """Claude Code does not fall back to the HTTP+SSE transport by itself."""
    copied = target.config.entries[target.name] if isinstance(target, ConfigTarget) else None
    if isinstance(copied, Mapping) and "type" in copied:
        return bool(copied["type"] == "sse")
    return urlsplit(url).path.endswith("/sse")


def _import_path(target: PythonTarget) -> dict[str, str]:
    """A module may be found only thanks to the current folder or to PYTHONPATH, and a host has neither."""
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    if isinstance(target.source, str) and PathFinder.find_spec(
        target.source.partition(".")[0], [os.getcwd()]
    ):
        folders.insert(0, os.getcwd())
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, folders))} if folders else {}


def _anchored(argument: str, folder: str) -> str:
    """A bare word stays as it is: it may be a package or a subcommand that shares a folder's name."""
    path = os.path.join(folder, argument)
    is_path = os.path.exists(path) and ("." in argument or os.sep in argument)
    return os.path.normpath(path) if is_path and not os.path.isabs(argument) else argument


def _name(target: Target, env: Mapping[str, str]) -> str:
    match target:
        case PythonTarget():
            os.environ.update(env)
            name = target.load().name  # Better to fail here than in a host's log.
        case ConfigTarget():
            return target.name
        case UrlTarget(url):
            name = urlsplit(url).hostname or ""
        case CommandTarget(words):
            stems = [Path(re.sub(r"(?<=.)@[^/]*$", "", word)).stem for word in words]
            name = next((stem for stem in stems if not _LAUNCHERS.fullmatch(stem)), "")
    return legal(name).strip("_") or "server"
