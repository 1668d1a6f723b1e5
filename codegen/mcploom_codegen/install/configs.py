"""Where each host keeps its config, and adding an entry to one."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from mcploom.errors import ConfigError
from mcploom.files import write_atomically
from mcploom.host import jsonc
from mcploom_codegen.errors import InputError
from mcploom_codegen.install import jsonc_edit
from mcploom_codegen.install.entries import Entry

_PROJECT_FILES = {"claude-code": ".mcp.json", "cursor": ".cursor/mcp.json", "vscode": ".vscode/mcp.json"}


def config_path(host: str, *, project: bool) -> Path:
    if project:
        if host not in _PROJECT_FILES:
            raise InputError(f"{host} has no config for a project")
        return Path(_PROJECT_FILES[host])
    applications = platformdirs.user_config_path(roaming=True)
    return {
        "claude-desktop": applications / "Claude" / "claude_desktop_config.json",
        "claude-code": Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json",
        "cursor": Path.home() / ".cursor" / "mcp.json",
        "vscode": applications / "Code" / "User" / "mcp.json",
    }[host]


def section_key(host: str | None) -> str:
    return "servers" if host == "vscode" else "mcpServers"


def register(path: Path, host: str | None, name: str, entry: Entry, *, force: bool) -> bool:
    """Puts an entry in a config, and says whether that changed it."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    try:
        text, encoding = jsonc.read(path) if path.exists() else ("", "utf-8")
        if jsonc_edit.is_blank(text):
            text += "{}\n" if not text or text.endswith("\n") else "\n{}\n"
        document = jsonc.parse(text, path)
    except ConfigError as error:
        raise InputError(f"{error} (the file was left as it is)") from None

    keys = _section_path(document, path, host)
    section: Any = document
    for key in keys:
        section = section.get(key)
    if not isinstance(section, dict | None):
        raise InputError(f'"{keys[-1]}" in {path} is not an object (the file was left as it is)')
    if section and name in section:
        old = section[name]
        if old == entry or (not force and isinstance(old, dict) and entry.items() <= old.items()):
            return False
        if not force:
            raise InputError(f"{path} has another server named {name!r}: choose a --name, or --force")

    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only")
    edited = jsonc_edit.set_member(text, [*keys, name], entry)
    may_hold_secrets = "env" in entry or "headers" in entry
    try:
        write_atomically(path, edited.encode(encoding), private=may_hold_secrets and not path.exists())
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot write {path}: {error}") from None
    return True


def _section_path(document: Mapping[str, Any], path: Path, host: str | None) -> list[str]:
    if host in ("vscode", None) and isinstance(document.get("mcp"), dict) and "servers" in document["mcp"]:
        return ["mcp", "servers"]
    if host is None and "mcpServers" not in document:
        host = "vscode" if "servers" in document or path.absolute().parent.name == ".vscode" else None
    return [section_key(host)]
