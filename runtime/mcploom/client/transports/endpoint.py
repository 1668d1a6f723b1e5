"""A server's URL and the way to it: credentials, redirects, proxies, certificates and pooled connections.

It calls httpx's transports directly, since `httpx.AsyncClient` would cost as much as all the rest of a call.
"""

import os
import re
import ssl
import urllib.request
from collections.abc import AsyncGenerator, Hashable, Mapping
from contextlib import aclosing, nullcontext
from typing import Any, cast

import httpx
import sniffio
from pydantic_core import from_json

from mcploom.client.call import Pause
from mcploom.errors import DefinitionError, HTTPStatusError, LimitError, TransportError
from mcploom.jsonrpc import too_large
from mcploom.limits import Limits

_MAX_REDIRECTS = 5
_MAX_ORIGINS = 64
_MAX_ERROR_BODY = 64 * 1024
# Idle connections go before the 5 s after which uvicorn and Node drop them: a POST cannot be tried again.
_POOL = httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=3)

Origin = tuple[str, str, int | None]


def origin(url: httpx.URL) -> Origin:
    return url.scheme, url.host, url.port


def label(url: httpx.URL) -> str:
    """The URL for a message, without the parts that may hold secrets."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


class Endpoint(httpx.AsyncBaseTransport):
    """As a transport, it sends one request as it is, by the client's proxy and certificate settings."""

    def __init__(
        self,
        url: str,
        *,
        auth: httpx.Auth | str | None,
        headers: Mapping[str, str] | None,
        proxy: str | None,
        verify: ssl.SSLContext | str | os.PathLike[str] | bool,
        transport: httpx.AsyncBaseTransport | None,
        limits: Limits,
    ) -> None:
        try:
            given = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise DefinitionError(f"The server's URL is not valid: {error}") from None
        if given.scheme not in ("http", "https") or not given.host:
            raise DefinitionError(f"{label(given)!r} is not an http(s) URL. For a command, use Stdio(...)")
        self.url = given.copy_with(userinfo=b"")
        self.limits = limits
        fields = {"user-agent": "mcploom", "accept-encoding": "identity", **(headers or {})}
        if isinstance(auth, str):
            fields["authorization"], auth = f"Bearer {auth.strip()}", None
        elif auth is None and given.userinfo:
            auth = httpx.BasicAuth(given.username, given.password)
        if not isinstance(auth, httpx.Auth | None):
            raise DefinitionError(f"auth= takes a token or an httpx.Auth, not a {type(auth).__name__}")
        self._headers = {name.lower(): _header_value(name, value) for name, value in fields.items()}
        self._auth = auth
        self._proxy = proxy
        try:
            is_file = isinstance(verify, str | os.PathLike)
            self._verify: Any = ssl.create_default_context(cafile=cast(str, verify)) if is_file else verify
        except OSError as error:
            raise DefinitionError(f"verify= cannot read certificates from {verify}: {error}") from None
        self._given_transport = transport
        self._pools: dict[Origin, httpx.AsyncBaseTransport] = {}
        self._cookies: httpx.Cookies | None = None
        self._extensions = {
            "mcploom.server": str(self.url) if given.userinfo else url,
            "mcploom.transport": self,
        }

    async def send(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        pause: Pause = nullcontext,
        url: httpx.URL | None = None,
    ) -> httpx.Response:
        """The response with its body unread. The caller closes it."""
        request = self._request(method, url or self.url, headers, body, pause)
        if self._auth is None:
            return await self._follow(request)
        async with aclosing(self._auth.async_auth_flow(request)) as flow:
            request = await anext(flow)
            while True:
                response = await self._follow(request)
                try:
                    request = await flow.asend(response)
                except StopAsyncIteration:
                    return response
                except BaseException as error:
                    await response.aclose()
                    if isinstance(error, httpx.HTTPError):
                        raise self._failure(request.url, error) from error
                    raise
                await response.aclose()

    async def identity(self, pause: Pause) -> Hashable:
        """Stands for the credentials that a request would carry now. Nothing is sent."""
        if self._auth is None:
            return None
        blank = self._request("POST", self.url, {}, b"", pause)
        async with aclosing(self._auth.async_auth_flow(blank)) as flow:
            request = await anext(flow)
        # A flow that first turns to another URL has no credentials yet, and matches nothing.
        if request.url.path != self.url.path:
            return object()
        # A DPoP proof is new each time. The token that it goes with is what tells callers apart.
        return str(request.url), *(pair for pair in request.headers.items() if pair[0] != "dpop")

    def _request(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None, pause: Pause
    ) -> httpx.Request:
        return httpx.Request(
            method,
            url,
            headers={**self._headers, **headers},
            content=body,
            cookies=self._cookies,
            extensions={**self._extensions, "mcploom.pause_deadline": pause},
        )

    async def _follow(self, request: httpx.Request) -> httpx.Response:
        """Follows redirects within the origin. Credentials and arguments never go to another."""
        for _ in range(_MAX_REDIRECTS):
            response = await self._send_once(request)
            # After the other redirects, a POST may already have had its effect.
            repeatable = response.status_code in (307, 308) or request.method == "GET"
            if not (repeatable and response.has_redirect_location):
                return response
            target = _redirect_target(response)
            if target is None or origin(target) != origin(request.url):
                return response
            await response.aclose()
            request = httpx.Request(
                request.method, target, headers=request.headers, content=await request.aread()
            )
        raise TransportError(f"{label(request.url)} redirects more than {_MAX_REDIRECTS} times")

    async def _send_once(self, request: httpx.Request) -> httpx.Response:
        try:
            response = await self.handle_async_request(request)
        except Exception as error:
            # The transports under httpx let some of their own libraries' errors through.
            raise self._failure(request.url, error) from error
        response.request = request
        # Load balancers keep a session on its machine with a cookie.
        if "set-cookie" in response.headers:
            self._cookies = self._cookies or httpx.Cookies()
            self._cookies.extract_cookies(response)
            for cookie in list(self._cookies.jar):
                if not f"{cookie.name}{cookie.value}".isascii():  # httpx could write no request with it.
                    self._cookies.jar.clear(cookie.domain, cookie.path, cookie.name)
        return response

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        key = origin(request.url)
        transport = self._given_transport or self._pools.get(key)
        if transport is None:
            transport = self._pools[key] = self._new_pool(request.url)
            if len(self._pools) > _MAX_ORIGINS:
                await self._pools.pop(next(old for old in self._pools if old != origin(self.url))).aclose()
        return await transport.handle_async_request(request)

    def _new_pool(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        address = self._proxy or _proxy_from_environment(url)
        proxy = httpx.Proxy(address) if address else None
        verify = self._verify
        if url.scheme == "http" and (proxy is None or proxy.url.scheme != "https"):
            # No TLS on this route, so spare the time that loading certificates takes.
            verify = False
        if sniffio.current_async_library() == "asyncio" and (proxy is None or proxy.url.scheme == "http"):
            from httpx_aiohttp import AiohttpTransport

            return AiohttpTransport(verify=verify, proxy=proxy, limits=_POOL)
        return httpx.AsyncHTTPTransport(verify=verify, proxy=proxy, limits=_POOL)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes]:
        try:
            async with aclosing(cast(AsyncGenerator[bytes], response.aiter_bytes())) as body:
                async for chunk in body:
                    yield chunk
        except Exception as error:
            raise self._failure(response.url, error) from error

    async def read(self, response: httpx.Response, most: int | None = None) -> bytes:
        """The whole body, within the size limit, or else about its first `most` bytes."""
        parts, size = [], 0
        async with aclosing(self.chunks(response)) as chunks:
            async for chunk in chunks:
                parts.append(chunk)
                size += len(chunk)
                if most is not None and size > most:
                    break
                if size > self.limits.max_message_size:
                    raise LimitError(too_large(self.limits))
        return b"".join(parts)

    async def refusal(self, response: httpx.Response) -> tuple[HTTPStatusError, bytes]:
        """An unwanted status as an error, and the body that came with it."""
        try:
            body = await self.read(response, _MAX_ERROR_BODY)
        except (TransportError, LimitError):
            body = b""
        message = f"HTTP {response.status_code} {response.reason_phrase} from {label(response.url)}"
        if response.has_redirect_location and (target := _redirect_target(response)):
            message += f": the redirect to {label(target)} is not followed. If you trust it, use that URL"
        elif text := " ".join(_reason_in(body)[:300].split()):
            message += f": {text}"
        return HTTPStatusError(message, response.status_code), body

    def _failure(self, url: httpx.URL, error: Exception) -> TransportError:
        cause: BaseException = error
        while not str(cause) and (deeper := cause.__cause__ or cause.__context__):
            cause = deeper
        # Aiohttp adds the whole URL, whose query may hold a key.
        why = re.sub(r" ssl:<.*?>|, url=.*", "", str(cause)) or type(error).__name__
        return TransportError(f"The connection to {label(url)} failed: {why}")

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()


def _header_value(name: str, value: object) -> str:
    """The libraries below would refuse a bad value too, but show it, and it may be a secret."""
    if not isinstance(value, str):
        raise DefinitionError(f"The header {name!r} takes text, not a {type(value).__name__}")
    if not ((text := name + value.strip()).isprintable() and text.isascii()):
        raise DefinitionError(f"The header {name!r} holds a line break or another illegal character")
    return value.strip()


def _reason_in(body: bytes) -> str:
    try:
        return str(from_json(body)["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return body.decode(errors="replace")


def _redirect_target(response: httpx.Response) -> httpx.URL | None:
    try:
        return response.url.join(response.headers["location"])
    except httpx.InvalidURL:
        return None


def _proxy_from_environment(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return address if "://" in address else f"http://{address}"
