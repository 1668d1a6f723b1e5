"""Verifying JWT access tokens against the keys that their issuer publishes."""

import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Unpack

import anyio
import orjson
from joserfc import jwk, jws
from joserfc.errors import JoseError

from mcploom.auth import urls
from mcploom.auth.errors import InvalidTokenError
from mcploom.auth.fetch import Document
from mcploom.auth.issued import IssuerOptions, IssuerVerifier
from mcploom.errors import AuthError, DefinitionError
from mcploom.principal import Principal

# Public-key algorithms only: with a shared-secret one, anybody could sign with the published key.
ALGORITHMS = (
    *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
    "Ed25519",
)
# The pause after a fetch that brought nothing new, so that forged tokens cannot make us flood the issuer.
FETCH_PAUSE = 5

logger = logging.getLogger("mcploom.auth")


class KeySet(Document):
    keys: list[dict[str, Any]]


class JWTVerifier(IssuerVerifier):
    """Accepts JWTs that `issuer` signed for `resource`, the public URL of this server's endpoint.

    The keys are fetched again after `keys_ttl` seconds, and for a token that none of them signed.
    While the issuer is down, the last keys serve for `outage_grace` seconds more.
    """

    def __init__(
        self,
        issuer: str,
        resource: str,
        *,
        jwks_url: str | None = None,
        algorithms: Iterable[str] = ALGORITHMS,
        keys_ttl: float = 300,
        outage_grace: float = 900,
        **options: Unpack[IssuerOptions],
    ) -> None:
        super().__init__(issuer, resource, **options)
        self._algorithms = tuple(algorithms)
        if not self._algorithms or not set(self._algorithms) <= set(ALGORITHMS):
            raise DefinitionError(f"algorithms must be a list drawn from {', '.join(ALGORITHMS)}")
        self._registry = jws.JWSRegistry(algorithms=self._algorithms, strict_check_header=False)
        self._registry.max_header_length = 16 * 1024  # Some issuers put a certificate chain there.
        self._jwks_url = jwks_url and urls.setting("jwks_url", jwks_url)
        self._keys_ttl = keys_ttl
        self._outage_grace = outage_grace
        self._keys: list[jwk.Key] = []
        self._stale_at = -math.inf
        self._paused_until = -math.inf
        self._failure: str | None = None
        self._fetches = 0
        self._fetching = anyio.Lock()

    async def _examine(self, token: str) -> tuple[Principal, float]:
        signature = self._parse(token)
        keys, signed = self._keys, self._is_signed(signature)
        # Only one request waits for fresher keys, so that an issuer that hangs does not hold up the rest.
        due = time.time() >= self._stale_at and not self._fetching.locked()
        if due or not signed or self._is_past_grace():
            await self._update_keys()
            signed = signed if keys is self._keys else self._is_signed(signature)
            if self._failure and (not signed or self._is_past_grace()):
                raise AuthError(f"The keys of {self.issuer} are not available: {self._failure}")
            if not signed:
                raise InvalidTokenError("The token is not signed by a key of this server's issuer")
        try:
            claims = orjson.loads(signature.payload)
        except ValueError:
            claims = None
        if not isinstance(claims, dict):
            raise InvalidTokenError("The token holds no claims")
        return self._principal(claims, needs_expiry=True), self._stale_at

    def _is_past_grace(self) -> bool:
        return time.time() >= self._stale_at + self._outage_grace

    def _parse(self, token: str) -> jws.CompactSignature:
        try:
            signature = jws.extract_compact(token.encode(), registry=self._registry)
            self._registry.check_header(signature.protected)
        except (JoseError, ValueError, TypeError, RecursionError):
            raise InvalidTokenError("The token is not a JWT") from None
        if signature.protected["alg"] not in self._algorithms:
            raise InvalidTokenError("The token's algorithm is not accepted")
        return signature

    def _is_signed(self, signature: jws.CompactSignature) -> bool:
        for key in self._keys:
            if key.kid is None or signature.protected.get("kid") in (None, key.kid):
                # The library refuses a key whose type, use or algorithm does not suit the token's.
                with suppress(JoseError, ValueError):
                    if jws.validate_compact(signature, key, registry=self._registry):
                        return True
        return False

    async def _update_keys(self) -> None:
        """Fetches the keys once for all the requests that are waiting."""
        fetches = self._fetches
        async with self._fetching:
            if fetches != self._fetches or time.time() < self._paused_until:
                return
            due = time.time() >= self._stale_at
            try:
                keys = await self._fetch_keys()
            except AuthError as error:
                logger.warning("Could not fetch the keys of %s: %s", self.issuer, error)
                self._failure = str(error)
                self._paused_until = time.time() + FETCH_PAUSE
            else:
                self._failure = None
                self._stale_at = time.time() + self._keys_ttl
                if keys != self._keys:
                    self._keys = keys
                    self._verdicts.clear()
                elif not due:
                    self._paused_until = min(time.time() + FETCH_PAUSE, self._stale_at)
            self._fetches += 1

    async def _fetch_keys(self) -> list[jwk.Key]:
        url = self._jwks_url or await self._endpoint("jwks_uri")
        keys = []
        for entry in (await self._fetcher.get(url)).parse(KeySet).keys:
            # One key of a kind that we do not know must not take the others with it.
            with suppress(JoseError, ValueError, TypeError):
                keys.append(jwk.import_key(entry))
        return keys
