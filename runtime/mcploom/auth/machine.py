"""Grants that need no user at hand. Their tokens stay in memory, as new ones can be had at any time.

Each needs the `issuer` that its credentials are for. Otherwise a server could have them sent anywhere.
"""

import inspect
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Required, Unpack

from mcploom.auth import urls
from mcploom.auth.discovery import Discovery, discover_issuer
from mcploom.auth.endpoint import TokenEndpoint
from mcploom.auth.fetch import AddressGuard, Fetcher
from mcploom.auth.flow import Flow, FlowOptions
from mcploom.auth.proofs import SigningKey
from mcploom.auth.store import Login, MemoryStore, Registration
from mcploom.errors import AuthError, DefinitionError

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"

Assertion = str | Path | Callable[[str], str | Awaitable[str]]
"""A token; a file that holds one and is read each time; or a function from an audience to one."""


class ClientOptions(FlowOptions, total=False):
    issuer: Required[str]
    private_key: str | bytes
    """PEM text. The client then signs an assertion where it would send a secret."""
    algorithm: str
    key_id: str


class MachineFlow(Flow):
    def __init__(
        self,
        client_id: str,
        client_secret: str | None,
        *,
        issuer: str,
        private_key: str | bytes | None = None,
        algorithm: str | None = None,
        key_id: str | None = None,
        **options: Unpack[FlowOptions],
    ) -> None:
        super().__init__(MemoryStore(), urls.setting("issuer", issuer), **options)
        self._client = Registration(client_id=client_id, client_secret=client_secret)
        self._signing_key = SigningKey(private_key, algorithm, key_id) if private_key else None

    @abstractmethod
    async def _form(self, fetcher: Fetcher, found: Discovery, scope: str) -> dict[str, str]:
        """The fields of the token request that are particular to this grant."""

    async def _grant(
        self, fetcher: Fetcher, found: Discovery, scopes: list[str], previous: Login | None
    ) -> Login:
        scope = " ".join(scopes)
        login = Login(resource=found.resource, issuer=found.issuer, client=self._client, scopes=scopes)
        form = await self._form(fetcher, found, scope)
        return await self._redeem(fetcher, found, login, {**form, "scope": scope})


class ClientCredentials(MachineFlow):
    """A program that acts for itself, with a secret or a private key."""

    extension = "io.modelcontextprotocol/oauth-client-credentials"

    def __init__(
        self, client_id: str, client_secret: str | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        if bool(client_secret) == bool(options.get("private_key")):
            raise DefinitionError("ClientCredentials needs either a client_secret or a private_key")
        super().__init__(client_id, client_secret, **options)

    async def _form(self, fetcher: Fetcher, found: Discovery, scope: str) -> dict[str, str]:
        return {"grant_type": "client_credentials"}


class WorkloadIdentity(MachineFlow):
    """A workload that trades the JWT that its platform gave it for an access token (RFC 7523)."""

    def __init__(
        self, assertion: Assertion, *, client_id: str = "", **options: Unpack[ClientOptions]
    ) -> None:
        super().__init__(client_id, None, **options)
        self._assertion = assertion

    async def _form(self, fetcher: Fetcher, found: Discovery, scope: str) -> dict[str, str]:
        return {"grant_type": JWT_BEARER, "assertion": await obtain(self._assertion, found.issuer.issuer)}


class EnterpriseAuth(MachineFlow):
    """A user who has signed in to their organisation's identity provider, which then decides on access.

    `id_token` is what that sign-in gave to `idp_client_id`; `client_id` is the program's name at the
    server's own authorization server. With `saml=True`, `id_token` is a SAML assertion.
    """

    extension = "io.modelcontextprotocol/enterprise-managed-authorization"

    def __init__(
        self,
        client_id: str,
        client_secret: str | None = None,
        *,
        idp_issuer: str,
        idp_client_id: str,
        idp_client_secret: str | None = None,
        id_token: Assertion,
        saml: bool = False,
        **options: Unpack[ClientOptions],
    ) -> None:
        super().__init__(client_id, client_secret, **options)
        self._idp_issuer = urls.setting("idp_issuer", idp_issuer)
        self._idp_client = Registration(client_id=idp_client_id, client_secret=idp_client_secret)
        self._id_token = id_token
        self._id_token_type = TOKEN_TYPE + ("saml2" if saml else "id_token")

    async def _form(self, fetcher: Fetcher, found: Discovery, scope: str) -> dict[str, str]:
        fetcher = Fetcher(fetcher.transport, AddressGuard(self._idp_issuer, allow_private=True))
        provider = TokenEndpoint(fetcher, await discover_issuer(fetcher, self._idp_issuer), self._idp_client)
        exchange = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": TOKEN_TYPE + "id-jag",
            "subject_token": await obtain(self._id_token, self._idp_client.client_id),
            "subject_token_type": self._id_token_type,
            "audience": found.issuer.issuer,
            "resource": found.resource,
            "scope": scope,
        }
        grant = await provider.request(exchange)
        return {"grant_type": JWT_BEARER, "assertion": grant.access_token}


async def obtain(source: Assertion, audience: str) -> str:
    if isinstance(source, Path):
        try:
            return source.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise AuthError(f"Could not read a token from {source}: {error}") from None
    value = source(audience) if callable(source) else source
    return (await value if inspect.isawaitable(value) else value).strip()
