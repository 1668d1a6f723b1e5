"""Requests to authorization servers and for metadata: bounded, and only to addresses that are allowed."""

import base64
import functools
import ipaddress
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote

import anyio
import httpx
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mcploom.auth import urls
from mcploom.auth.errors import OAuthError, excerpt
from mcploom.errors import AuthError
from mcploom.jsonrpc import describe

TIMEOUT = 20
MAX_BYTES = 1024 * 1024
MAX_REDIRECTS = 3
NAT64 = ipaddress.ip_network("64:ff9b::/96")
PUBLIC_FIELDS = {"client_id", "grant_type", "redirect_uri", "resource", "scope", "audience"}


class Document(BaseModel):
    """A JSON object of OAuth's, or of the token store."""

    model_config = ConfigDict(defer_build=True, frozen=True, hide_input_in_errors=True)


class Refusal(Document):
    error: str = Field(min_length=1)
    error_description: str | None = None


D = TypeVar("D", bound=Document)


@dataclass(frozen=True)
class Reply:
    url: str
    status: int
    headers: httpx.Headers = field(repr=False)
    body: bytes = field(repr=False)
    secrets: list[str] = field(repr=False)
    """What the request carried that an error must not repeat, even if the server does."""

    def check(self) -> None:
        """Raises `OAuthError` for a refusal, and `AuthError` for a fault that may pass."""
        message = f"{self.url} answered HTTP {self.status}"
        try:
            # Some issuers, GitHub among them, refuse with a 200.
            refusal = Refusal.model_validate_json(self.body)
        except ValidationError:
            if 200 <= self.status < 300:
                return
            raise AuthError(message) from None
        reason = ": ".join(filter(None, (refusal.error, refusal.error_description)))
        for secret in self.secrets:
            reason = reason.replace(secret, "<hidden>")
        message += f", {excerpt(reason)}"
        if self.status in (200, 400, 401, 403):
            raise OAuthError(message, excerpt(refusal.error))
        raise AuthError(message)

    def parse(self, kind: type[D]) -> D:
        self.check()
        try:
            return kind.model_validate_json(self.body)
        except ValidationError as error:
            raise AuthError(f"{self.url} sent an answer that is not valid: {describe(error)}") from None


@dataclass(frozen=True)
class AddressGuard:
    """Decides which of the URLs that `server` supplies, directly or not, may be visited.

    A name may resolve differently when we connect. That gains an attacker nothing, because the
    connection is HTTPS and a private host has no certificate for the attacker's name.
    """

    server: str
    allow_private: bool = False

    async def check(self, url: str) -> None:
        shown, server = excerpt(url.partition("?")[0]), urls.bare(self.server)
        try:
            parsed = httpx.URL(url)
            host = parsed.raw_host.decode()
            loopback = urls.is_loopback(url)
        except (httpx.InvalidURL, ValueError):
            raise AuthError(f"{server} led to {shown}, which is not a URL") from None
        local = urls.is_loopback(self.server)
        secure = parsed.scheme == "https" or (parsed.scheme == "http" and local and loopback)
        if not secure or not host or parsed.userinfo or (parsed.port or 0) > 65535:
            raise AuthError(f"{server} led to {shown}, which is not a plain HTTPS URL")
        if local or self.allow_private or parsed.host == httpx.URL(self.server).host:
            return
        if (
            loopback
            or host.rstrip(".").endswith(".localhost")
            or not all(map(is_public, await addresses_of(host)))
        ):
            raise AuthError(
                f"{server} led to {shown}, which is a private address. "
                "If you trust it, pass allow_private=True, or --allow-private to `mcploom login`"
            )


async def addresses_of(host: str) -> list[str]:
    try:
        return [str(ipaddress.ip_address(host))]
    except ValueError:
        pass
    try:
        return [entry[4][0] for entry in await anyio.getaddrinfo(host, 443, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []  # Either connecting fails too, or a proxy resolves the name under its own rules.


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast


@dataclass(frozen=True)
class Fetcher:
    transport: httpx.AsyncBaseTransport | None = None
    guard: AddressGuard | None = None

    async def check(self, url: str) -> None:
        if self.guard:
            await self.guard.check(url)

    async def get(self, url: str) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            reply = await self._send("GET", url, {}, [])
            if reply.status not in (301, 302, 303, 307, 308) or "location" not in reply.headers:
                return reply
            url = str(httpx.URL(url).join(reply.headers["location"]))
        raise AuthError(f"{reply.url} redirects more than {MAX_REDIRECTS} times")

    async def post(
        self,
        url: str,
        *,
        form: Mapping[str, str] | None = None,
        json: object = None,
        headers: Mapping[str, str] | None = None,
        secret: str | None = None,
    ) -> Reply:
        """Follows no redirect, which would carry the credentials elsewhere."""
        secrets = [secret, *(value for name, value in (form or {}).items() if name not in PUBLIC_FIELDS)]
        return await self._send("POST", url, headers or {}, [*filter(None, secrets)], data=form, json=json)

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str], secrets: list[str], **content: Any
    ) -> Reply:
        shown = excerpt(url.partition("?")[0])
        headers = {"accept": "application/json", "accept-encoding": "identity", **headers}
        verify = True if self.transport else tls_context()  # A given transport has certificates of its own.
        client = httpx.AsyncClient(transport=self.transport, verify=verify, timeout=None)
        try:
            with anyio.fail_after(TIMEOUT):
                await self.check(url)
                async with client.stream(method, url, headers=headers, **content) as response:
                    body = bytearray()
                    async for chunk in response.aiter_bytes():
                        body += chunk
                        if len(body) > MAX_BYTES:
                            raise AuthError(f"{shown} sent more than {MAX_BYTES} bytes")
        except TimeoutError:
            raise AuthError(f"{shown} did not answer within {TIMEOUT} seconds") from None
        except AuthError:
            raise
        except Exception as error:
            # The transports under httpx let some of their own libraries' errors through.
            raise AuthError(f"Could not reach {shown}: {excerpt(error) or type(error).__name__}") from None
        finally:
            if self.transport is None:  # A transport that we were given stays open for its owner.
                await client.aclose()
        return Reply(shown, response.status_code, response.headers, bytes(body), secrets)


@functools.cache
def tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def basic_authorization(client_id: str, secret: str) -> str:
    """Unlike plain HTTP Basic, OAuth percent-encodes both parts first (RFC 6749, section 2.3.1)."""
    return "Basic " + base64.b64encode(f"{quote(client_id, '')}:{quote(secret, '')}".encode()).decode()
