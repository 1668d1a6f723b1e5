"""The server's side: what every verifier shares, and the simplest one."""

import hmac
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TypedDict, Unpack

from mcploom.auth import urls
from mcploom.auth.asgi import ProtectedApp
from mcploom.auth.errors import InvalidTokenError
from mcploom.auth.scopes import scope_list
from mcploom.errors import DefinitionError
from mcploom.principal import Principal
from mcploom.server.http.reply import ASGIApp


class ScopeOptions(TypedDict, total=False):
    scopes: Iterable[str]
    """What every request needs, and so what clients ask for first."""
    implied_scopes: Mapping[str, Iterable[str]]
    """The narrower scopes that each broader one includes."""


class Verifier(ABC):
    """What `Server(auth=...)` takes. Subclass it to check tokens in your own way.

    `resource` is the endpoint's public URL. Given that and `issuer`, the server tells clients where to
    sign in. `header` names a header that may carry the token in place of `Authorization`.
    """

    def __init__(
        self,
        issuer: str | None = None,
        resource: str | None = None,
        *,
        header: str | None = None,
        scopes: Iterable[str] = (),
        implied_scopes: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        if issuer is not None and resource is None:
            raise DefinitionError("An issuer needs resource=, the public URL of this server's endpoint")
        self.issuer = None if issuer is None else urls.setting("issuer", issuer)
        self.resource = None if resource is None else urls.setting("resource", resource, secure=False)
        self.header = header
        self.scopes = scope_list(scopes)
        self.implied_scopes = {broad: scope_list(narrow) for broad, narrow in (implied_scopes or {}).items()}
        if "offline_access" in self.scopes:
            raise DefinitionError("A server cannot need offline_access: it only asks for a refresh token")

    @abstractmethod
    async def verify(self, token: str) -> Principal:
        """Raises `InvalidTokenError` to refuse a token. Any other exception is logged and gives a 503."""

    def protect(self, app: ASGIApp, path: str) -> ASGIApp:
        """Wraps an ASGI app whose MCP endpoint is at `path`."""
        return ProtectedApp(app, path, self)


class StaticTokens(Verifier):
    """Fixed bearer tokens or API keys. Each maps to a `Principal`, or just to the name of its holder."""

    def __init__(
        self,
        tokens: Mapping[str, Principal | str],
        *,
        resource: str | None = None,
        header: str | None = None,
        **options: Unpack[ScopeOptions],
    ) -> None:
        super().__init__(None, resource, header=header, **options)
        if not isinstance(tokens, Mapping):
            raise DefinitionError('StaticTokens needs a holder for each token, as in {token: "alice"}')
        self._key = secrets.token_bytes(32)
        self._holders: dict[bytes, Principal] = {}
        for token, holder in tokens.items():
            if not token or not token.strip() or not token.isascii():
                raise DefinitionError("A static token must be ASCII text, and not empty")
            principal = Principal(subject=holder) if isinstance(holder, str) else holder
            self._holders[self._digest(token.strip())] = principal

    def _digest(self, token: str) -> bytes:
        # Only digests under a secret key are compared, so the time taken tells nothing about any token.
        return hmac.digest(self._key, token.encode(), "sha256")

    async def verify(self, token: str) -> Principal:
        principal = self._holders.get(self._digest(token))
        if principal is None:
            raise InvalidTokenError("The token is not known")
        return principal
