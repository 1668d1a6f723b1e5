"""What the verifiers of an issuer's tokens share: the checks on claims, and a memory of verdicts."""

import time
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Unpack

import httpx
from joserfc.errors import ClaimError, ExpiredTokenError
from joserfc.jwt import JWTClaimsRegistry

from mcploom.auth.discovery import discover_issuer
from mcploom.auth.errors import InvalidTokenError
from mcploom.auth.fetch import AddressGuard, Fetcher
from mcploom.auth.scopes import scope_list
from mcploom.auth.verifier import ScopeOptions, Verifier
from mcploom.errors import AuthError, DefinitionError
from mcploom.principal import Principal

MAX_REMEMBERED = 4096
# How far the issuer's clock may be ahead of ours. Expiry gets no such allowance.
CLOCK_SKEW = 60


class IssuerOptions(ScopeOptions, total=False):
    audience: str | Iterable[str]
    """What the issuer calls this server, where that is not its URL."""
    transport: httpx.AsyncBaseTransport
    """For requests to the issuer: your own certificates, proxy or mock."""


class IssuerVerifier(Verifier):
    issuer: str
    resource: str

    def __init__(
        self,
        issuer: str,
        resource: str,
        *,
        audience: str | Iterable[str] = (),
        transport: httpx.AsyncBaseTransport | None = None,
        **options: Unpack[ScopeOptions],
    ) -> None:
        if not issuer or not resource:
            raise DefinitionError(f"{type(self).__name__} needs both an issuer and this server's public URL")
        super().__init__(issuer, resource, **options)
        audience = audience or resource
        self._audiences = [audience] if isinstance(audience, str) else list(audience)
        self._fetcher = Fetcher(transport, AddressGuard(issuer, allow_private=True))
        self._verdicts: OrderedDict[str, tuple[Principal, float]] = OrderedDict()

    @abstractmethod
    async def _examine(self, token: str) -> tuple[Principal, float]:
        """A good token's principal, and the time until which that holds without another look."""

    async def verify(self, token: str) -> Principal:
        verdict = self._verdicts.get(token)
        if verdict is not None and time.time() < verdict[1]:
            return verdict[0]
        self._verdicts.pop(token, None)
        principal, until = await self._examine(token)
        self._verdicts[token] = principal, min(until, principal.claims.get("exp", until))
        if len(self._verdicts) > MAX_REMEMBERED:
            self._verdicts.popitem(last=False)
        return principal

    async def _endpoint(self, name: str) -> str:
        """A URL from the issuer's discovery document."""
        url: str | None = getattr(await discover_issuer(self._fetcher, self.issuer), name)
        if url is None:
            raise AuthError(f"The metadata of {self.issuer} has no {name}")
        return url

    def _principal(self, claims: dict[str, Any], *, needs_expiry: bool) -> Principal:
        registry = JWTClaimsRegistry(
            leeway=CLOCK_SKEW,
            iss={"essential": True, "value": self.issuer},
            aud={"essential": True, "values": [*self._audiences]},
            exp={"essential": needs_expiry},
        )
        try:
            registry.validate(claims)
            if claims.get("exp", float("inf")) <= time.time():
                raise ExpiredTokenError("exp")
        except ExpiredTokenError:
            raise InvalidTokenError("The token has expired") from None
        except ClaimError as error:
            raise InvalidTokenError(f"The token's {error.claim} claim is missing or not accepted") from None
        if "cnf" in claims:
            raise InvalidTokenError("The token is bound to a key, and cannot be used as a bearer token")
        client_id = first_text(claims, "client_id", "azp", "cid", "appid")
        subject = first_text(claims, "sub", "username") or client_id
        if subject is None:
            raise InvalidTokenError("The token names no subject")
        granted = claims.get("scope", claims.get("scp"))
        is_text = isinstance(granted, str | list) and all(isinstance(each, str) for each in granted)
        return Principal(
            subject=subject,
            issuer=self.issuer,
            client_id=client_id,
            scopes=frozenset(scope_list(granted if is_text else None)),
            claims=MappingProxyType(claims),
        )


def first_text(claims: Mapping[str, Any], *names: str) -> str | None:
    return next((value for name in names if isinstance(value := claims.get(name), str) and value), None)
