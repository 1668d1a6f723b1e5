"""Who may reach the endpoint at all: the checks of address, Host and Origin, and CORS."""

import ipaddress
from collections.abc import Collection, MutableMapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, TypedDict
from urllib.parse import urlsplit

from mcploom.errors import DefinitionError
from mcploom.server.http.reply import RefusedError, Scope, Send, respond

ANONYMOUS = "beyond loopback with no auth. Give the server auth=, or set allow_anonymous=True"


class HTTPOptions(TypedDict, total=False):
    path: str
    """Of the endpoint. The default is /mcp."""
    allowed_hosts: Collection[str]
    """The names that clients reach the server by, such as mcp.example.com or *.example.com."""
    allowed_origins: Collection[str]
    """The web pages that may call it, such as https://app.example.com."""
    allow_anonymous: bool
    """Serves callers from other machines although there is no auth."""


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _is_local(host: str) -> bool:
    """A server that reports a name or a socket's path, not an address, is in this process or machine."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return True
    return is_loopback(host)


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


class Guard:
    def __init__(self, options: HTTPOptions, auth: Any) -> None:
        for name in ("allowed_hosts", "allowed_origins"):
            if isinstance(options.get(name), str):
                raise DefinitionError(f"{name} takes a list")
        self.may_be_public = auth is not None or options.get("allow_anonymous", False)
        self._hosts = [_hostname(f"//{each}") for each in options.get("allowed_hosts", ())]
        if resource := getattr(auth, "resource", None):
            self._hosts.append(_hostname(resource))
        self._origins = [each.lower().rstrip("/") for each in options.get("allowed_origins", ())]
        self._fault = lru_cache(maxsize=256)(self._find_fault)

    def check(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        arrival = (scope.get("server") or ("",))[0]
        if fault := self._fault(arrival, headers.get(b"host", b""), headers.get(b"origin")):
            raise RefusedError(403, fault)

    def _find_fault(self, arrival: str, raw_host: bytes, raw_origin: bytes | None) -> str | None:
        if not self.may_be_public and not _is_local(arrival):
            return f"This server is not set to serve {ANONYMOUS}"
        authority = raw_host.decode("latin-1").lower()
        host = _hostname(f"//{authority}")
        if not (is_loopback(host) or host == arrival or any(fnmatchcase(host, each) for each in self._hosts)):
            return f"The Host {host[:100]!r} is not allowed. Add it to allowed_hosts"
        if raw_origin is None:
            return None
        origin = raw_origin.decode("latin-1").lower()
        is_own = origin.partition("://")[2] == authority and "*" not in self._hosts
        if is_own or self._allows(origin) or (is_loopback(host) and is_loopback(_hostname(origin))):
            return None
        return f"The Origin {origin[:100]!r} is not allowed. Add it to allowed_origins"

    def _allows(self, origin: str) -> bool:
        return any(fnmatchcase(origin, each) for each in self._origins)

    def shared_with_page(self, send: Send, origin: bytes) -> Send:
        """Lets a page from `allowed_origins` read the response."""
        if not self._allows(origin.decode("latin-1").lower()):
            return send
        added = [
            (b"access-control-allow-origin", origin),
            (b"access-control-expose-headers", b"mcp-session-id, www-authenticate, retry-after"),
            (b"vary", b"origin"),
        ]

        async def send_shared(message: MutableMapping[str, Any]) -> None:
            if message["type"] == "http.response.start" and added[0][0] not in dict(message["headers"]):
                message = {**message, "headers": [*message["headers"], *added]}
            await send(message)

        return send_shared


async def answer_preflight(send: Send, headers: dict[bytes, bytes]) -> None:
    allowed = [
        (b"access-control-allow-methods", b"POST, GET, DELETE"),
        (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"*")),
        (b"access-control-max-age", b"600"),
    ]
    await respond(send, 204, b"", allowed)
