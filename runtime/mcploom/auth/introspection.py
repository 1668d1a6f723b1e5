"""Verifying opaque tokens by asking their issuer (RFC 7662)."""

import time
from typing import Unpack

import anyio
from pydantic import ConfigDict, StrictBool

from mcploom.auth import urls
from mcploom.auth.errors import InvalidTokenError
from mcploom.auth.fetch import Document, basic_authorization
from mcploom.auth.issued import IssuerOptions, IssuerVerifier
from mcploom.principal import Principal


class Introspection(Document):
    model_config = ConfigDict(extra="allow")

    active: StrictBool


class IntrospectionVerifier(IssuerVerifier):
    """Accepts tokens that `issuer` says are active and meant for `resource`.

    An answer is reused for `cache_ttl` seconds, which is how long a revoked token may still work.
    """

    def __init__(
        self,
        issuer: str,
        resource: str,
        *,
        client_id: str,
        client_secret: str,
        introspection_url: str | None = None,
        cache_ttl: float = 10,
        **options: Unpack[IssuerOptions],
    ) -> None:
        super().__init__(issuer, resource, **options)
        self._headers = {"authorization": basic_authorization(client_id, client_secret)}
        self._url = introspection_url and urls.setting("introspection_url", introspection_url)
        self._cache_ttl = cache_ttl
        self._under_way: dict[str, anyio.Event] = {}

    async def verify(self, token: str) -> Principal:
        if token in self._under_way:  # A burst of calls needs only one answer from the issuer.
            await self._under_way[token].wait()
            return await super().verify(token)
        self._under_way[token] = anyio.Event()
        try:
            return await super().verify(token)
        finally:
            self._under_way.pop(token).set()

    async def _examine(self, token: str) -> tuple[Principal, float]:
        self._url = self._url or await self._endpoint("introspection_endpoint")
        until = time.time() + self._cache_ttl
        form = {"token": token, "token_type_hint": "access_token"}
        answer = (await self._fetcher.post(self._url, form=form, headers=self._headers)).parse(Introspection)
        if not answer.active:
            raise InvalidTokenError("The token is not active")
        claims = answer.model_dump(exclude_none=True)
        if any("refresh" in str(claims.get(name)).lower() for name in ("token_type", "token_use", "typ")):
            raise InvalidTokenError("The token is a refresh token")
        # The answer comes from the issuer and is about this moment, so it need not repeat either fact.
        return self._principal({"iss": self.issuer, **claims}, needs_expiry=False), until
