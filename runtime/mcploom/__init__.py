"""Servers, clients and hosts for every revision of the Model Context Protocol.

Each name is imported on first use, so that a server loads no client and a client no server.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcploom import types
    from mcploom.client import Client, Stdio, SyncClient
    from mcploom.errors import MCPError, ProtocolError, ResourceNotFoundError, ToolError
    from mcploom.host import Host
    from mcploom.limits import Limits
    from mcploom.principal import Principal
    from mcploom.server import Accepted, Ask, Audio, Context, Declined, Header, Image, RateLimit, Server

__all__ = [
    "Accepted",
    "Ask",
    "Audio",
    "Client",
    "Context",
    "Declined",
    "Header",
    "Host",
    "Image",
    "Limits",
    "MCPError",
    "Principal",
    "ProtocolError",
    "RateLimit",
    "ResourceNotFoundError",
    "Server",
    "Stdio",
    "SyncClient",
    "ToolError",
    "types",
]

_MODULES = {
    "client": ("Client", "Stdio", "SyncClient"),
    "errors": ("MCPError", "ProtocolError", "ResourceNotFoundError", "ToolError"),
    "host": ("Host",),
    "limits": ("Limits",),
    "principal": ("Principal",),
    "server": ("Accepted", "Ask", "Audio", "Context", "Declined", "Header", "Image", "RateLimit", "Server"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "types":
            return import_module("mcploom.types")
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"mcploom.{module}"), name)
        raise AttributeError(f"module 'mcploom' has no attribute {name!r}")
