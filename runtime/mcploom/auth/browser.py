"""Sending the user to the authorization server, and receiving the redirect that brings them back."""

import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from secrets import compare_digest
from urllib.parse import parse_qs, urlsplit

import anyio
from anyio.abc import Listener, SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from mcploom.auth import urls
from mcploom.errors import AuthError

Browser = Callable[[str], Awaitable[str | None]]
"""Shows the user a URL. It may return the URL that they were sent back to, if it learns that itself."""

MAX_REQUEST_BYTES = 64 * 1024


async def open_browser(url: str) -> None:
    print(f"Opening your browser to sign in. If it does not open, visit:\n\n  {url}\n", file=sys.stderr)
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


@dataclass(frozen=True)
class Redirect:
    """Where the user comes back to. Without a listener, the `Browser` has to report their return."""

    uri: str
    listener: Listener[SocketStream] | None

    async def visit(self, browser: Browser, url: str, state: str, timeout: float) -> dict[str, str]:
        """The parameters of the authorization response that carries `state`."""
        outcomes: list[dict[str, str] | Exception] = []

        def finish(outcome: dict[str, str] | Exception) -> None:
            outcomes.append(outcome)
            tasks.cancel_scope.cancel()

        async def show() -> None:
            try:
                returned = await browser(url)
            except Exception as error:
                finish(error)
                return
            if returned is not None:
                stranger = AuthError("The authorization response is not for this sign-in: its state differs")
                finish(response_in(returned, state) or stranger)
            elif self.listener is None:
                finish(AuthError(f"Nothing listens at {self.uri}, so browser= must return the final URL"))

        async def answer(stream: SocketStream) -> None:
            response = None
            with suppress(anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound):
                async with stream:
                    head = await BufferedByteReceiveStream(stream).receive_until(
                        b"\r\n\r\n", MAX_REQUEST_BYTES
                    )
                    response = response_in(head.decode("latin-1").partition(" ")[2].partition(" ")[0], state)
                    await stream.send(page(expected=response is not None))
            if response is not None:
                finish(response)

        with anyio.move_on_after(timeout):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(show)
                if self.listener is not None:
                    tasks.start_soon(self.listener.serve, answer)
        if not outcomes:
            raise AuthError(f"Nobody completed the sign-in within {timeout:g} seconds")
        if isinstance(outcomes[0], Exception):
            raise outcomes[0]
        return outcomes[0]


@asynccontextmanager
async def open_redirect(fixed: str | None, preferred: str | None) -> AsyncIterator[Redirect]:
    """Listens at the `fixed` URI; or else at the `preferred` one if it is free; or else on any port."""
    if fixed is not None and not is_local_http(fixed):
        yield Redirect(fixed, None)
        return
    listener = None
    if (uri := fixed or preferred) and is_local_http(uri):
        parts = urlsplit(uri)
        try:
            listener = await anyio.create_tcp_listener(local_host=parts.hostname, local_port=parts.port or 80)
        except OSError as error:
            if fixed:
                raise AuthError(f"Could not listen for the redirect to {fixed}: {error}") from None
    if listener is None or uri is None:
        listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
        uri = f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}/callback"
    async with listener:
        yield Redirect(uri, listener)


def is_local_http(uri: str) -> bool:
    return uri.startswith("http://") and urls.is_loopback(uri)


def response_in(url: str, state: str) -> dict[str, str] | None:
    """None for anything but the answer to our own request, with each parameter given once."""
    values = parse_qs(url.strip().partition("#")[0].partition("?")[2], keep_blank_values=True)
    response = {name: given[0] for name, given in values.items()}
    ours = compare_digest(response.get("state", "").encode(), state.encode())
    return response if ours and all(len(given) == 1 for given in values.values()) else None


def page(*, expected: bool) -> bytes:
    status = "200 OK" if expected else "400 Bad Request"
    text = "You can close this tab and go back to the program." if expected else "No sign-in expects this."
    headers = f"Content-Type: text/plain\r\nContent-Length: {len(text)}\r\nCache-Control: no-store"
    return f"HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n{text}".encode()
