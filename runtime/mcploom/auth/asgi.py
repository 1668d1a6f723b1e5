"""The gate in front of a protected endpoint: its metadata, its challenges, and who gets through."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import orjson

from mcploom.auth import urls
from mcploom.auth.challenge import bearer_challenge
from mcploom.auth.errors import InvalidTokenError
from mcploom.auth.scopes import scope_list, with_implied
from mcploom.server.http import reply
from mcploom.server.http.reply import ASGIApp, Receive, Scope, Send

if TYPE_CHECKING:
    from mcploom.auth.verifier import Verifier

MAX_TOKEN_LENGTH = 32 * 1024
# The metadata is public, and clients that run in a browser read it from another origin.
CORS_HEADERS = [("access-control-allow-origin", "*"), ("access-control-allow-headers", "*")]

logger = logging.getLogger("mcploom.auth")


class ProtectedApp:
    """Passes on only requests with a good token, each with the principal of its own token."""

    def __init__(self, app: ASGIApp, path: str, verifier: "Verifier") -> None:
        self._app = app
        self._path = path.rstrip("/")
        self._verifier = verifier
        self._key_header = verifier.header.lower().encode() if verifier.header else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif "/.well-known/" in scope["path"]:
            await self._serve_metadata(scope, send)
        elif (admitted := await self._admit(scope, send)) is not None:
            await self._app(admitted, receive, send)

    async def _admit(self, scope: Scope, send: Send) -> Scope | None:
        """The scope to pass on, or None when the request has been refused."""
        tokens = self._tokens(scope)
        if not tokens:
            await self._refuse(scope, send, 401, None, "This server needs an access token")
            return None
        if len(tokens) > 1:
            await self._refuse(scope, send, 400, "invalid_request", "The request has more than one token")
            return None
        token = tokens.pop()
        try:
            if len(token) > MAX_TOKEN_LENGTH:
                raise InvalidTokenError(f"The token is longer than {MAX_TOKEN_LENGTH} characters")
            principal = await self._verifier.verify(token)
        except InvalidTokenError as error:
            await self._refuse(scope, send, 401, "invalid_token", str(error))
            return None
        except Exception as error:
            # A 401 would make clients discard good tokens and send their users to sign in again.
            report = f"{type(error).__name__}: {error}".replace(token, "<token>")
            logger.error("Could not verify a token. %s", report)
            body = {"error": "temporarily_unavailable", "error_description": "Tokens cannot be verified now"}
            await respond(send, 503, body, [("retry-after", "5")])
            return None
        if self._verifier.implied_scopes:
            scopes = with_implied(principal.scopes, self._verifier.implied_scopes)
            principal = dataclasses.replace(principal, scopes=scopes)
        if not principal.scopes.issuperset(self._verifier.scopes):
            await self._refuse(scope, send, 403, "insufficient_scope", "The token lacks a scope")
            return None
        return {**scope, "mcploom.principal": principal, "mcploom.challenge": partial(self._step_up, scope)}

    def _tokens(self, scope: Scope) -> set[str]:
        tokens = set()
        for name, value in scope["headers"]:
            if name == b"authorization" and value[:7].lower() == b"bearer ":
                tokens.add(value[7:].strip().decode("latin-1"))
            elif name == self._key_header:
                tokens.add(value.strip().decode("latin-1"))
        return tokens - {""}

    async def _refuse(self, scope: Scope, send: Send, status: int, error: str | None, reason: str) -> None:
        body = {"error": error or "unauthorized", "error_description": reason}
        await respond(send, status, body, [("www-authenticate", self._challenge(scope, error, reason))])

    def _step_up(self, scope: Scope, needed: Sequence[str]) -> str:
        return self._challenge(scope, "insufficient_scope", "The token lacks a scope", needed)

    def _challenge(self, scope: Scope, error: str | None, reason: str, needed: Sequence[str] = ()) -> str:
        return bearer_challenge(
            error=error,
            error_description=error and reason,
            scope=" ".join(scope_list(self._verifier.scopes, needed)),
            resource_metadata=self._metadata_url(scope),
        )

    def _metadata_url(self, scope: Scope) -> str | None:
        """The standard location is at the host's root, which a mount or a proxy may not route to us.

        They do route the endpoint's own path, so there the challenge names a copy under that.
        """
        resource = self._verifier.resource
        if resource is None or self._verifier.issuer is None:
            return None
        headers = dict(scope["headers"])
        origin, path = urls.origin(resource), urls.path_of(resource)
        direct = (
            origin == f"{scope.get('scheme', 'http')}://{headers.get(b'host', b'').decode('latin-1')}"
            and path == self._path
            and not scope.get("root_path")
            and headers.keys().isdisjoint((b"forwarded", b"x-forwarded-for"))
        )
        return origin + (urls.RESOURCE_METADATA + path if direct else path + urls.RESOURCE_METADATA)

    async def _serve_metadata(self, scope: Scope, send: Send) -> None:
        verifier = self._verifier
        if verifier.issuer is None or urls.RESOURCE_METADATA not in scope["path"]:
            await respond(send, 404, {"error": "not_found"}, CORS_HEADERS)
        elif scope["method"] not in ("GET", "HEAD", "OPTIONS"):
            await respond(send, 405, {"error": "method_not_allowed"}, [("allow", "GET, HEAD, OPTIONS")])
        else:
            document = {
                "resource": verifier.resource,
                "authorization_servers": [verifier.issuer],
                "bearer_methods_supported": ["header"],
                **({"scopes_supported": verifier.scopes} if verifier.scopes else {}),
            }
            await respond(send, 200, document, CORS_HEADERS)


async def respond(send: Send, status: int, document: object, headers: Iterable[tuple[str, str]]) -> None:
    fields = [(b"content-type", reply.JSON), *((name.encode(), value.encode()) for name, value in headers)]
    await reply.respond(send, status, orjson.dumps(document), fields)
