"""Asking an authorization server for tokens, as a registered client."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from mcploom.auth.discovery import IssuerMetadata
from mcploom.auth.errors import excerpt
from mcploom.auth.fetch import Document, Fetcher, Reply, basic_authorization
from mcploom.auth.proofs import DPoP, SigningKey
from mcploom.auth.store import Registration, Tokens
from mcploom.errors import AuthError

SECRET_METHODS = ("client_secret_basic", "client_secret_post")


class TokenResponse(Document):
    # Visible ASCII only, as it goes into a header.
    access_token: str = Field(pattern=r"^[!-~]+$", repr=False)
    token_type: str = "Bearer"
    expires_in: float | None = Field(default=None, allow_inf_nan=False)
    refresh_token: str | None = Field(default=None, repr=False)


@dataclass(frozen=True)
class TokenEndpoint:
    fetcher: Fetcher
    issuer: IssuerMetadata
    client: Registration
    signing_key: SigningKey | None = None
    dpop: DPoP = field(default_factory=DPoP)

    async def request(self, form: Mapping[str, str | None], dpop_key: dict[str, Any] | None = None) -> Tokens:
        url = self.issuer.token_endpoint
        if url is None:
            raise AuthError(f"The metadata of {excerpt(self.issuer.issuer)} has no token_endpoint")
        issued_at = time.time()
        for _ in range(2):
            reply = await self._post(
                url, form, {"dpop": self.dpop.proof(dpop_key, "POST", url)} if dpop_key else {}
            )
            has_nonce = self.dpop.note_nonce(url, reply.headers, from_issuer=True)
            if not (has_nonce and reply.status == 400 and b"use_dpop_nonce" in reply.body):
                break
        answer = reply.parse(TokenResponse)
        return Tokens(
            access_token=answer.access_token,
            # An issuer that does not rotate refresh tokens need not repeat the one in use.
            refresh_token=answer.refresh_token or form.get("refresh_token"),
            dpop_key=dpop_key,
            scheme="DPoP" if dpop_key and answer.token_type.lower() == "dpop" else "Bearer",
            issued_at=issued_at,
            expires_at=issued_at + answer.expires_in if answer.expires_in else None,
        )

    async def revoke(self, tokens: Tokens) -> None:
        if url := self.issuer.revocation_endpoint:
            for kind in ("refresh_token", "access_token"):
                if token := getattr(tokens, kind):
                    (await self._post(url, {"token": token, "token_type_hint": kind}, {})).check()

    async def _post(self, url: str, form: Mapping[str, str | None], headers: dict[str, str]) -> Reply:
        fields = {name: value for name, value in form.items() if value}
        client_id, secret, method = self.client.client_id, self.client.client_secret, self._method()
        if self.signing_key:
            fields["client_id"] = client_id
            fields["client_assertion_type"] = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
            fields["client_assertion"] = self.signing_key.assertion(client_id, self.issuer.issuer)
        elif secret and method == "client_secret_basic":
            headers["authorization"] = basic_authorization(client_id, secret)
        elif secret and method == "client_secret_post":
            fields |= {"client_id": client_id, "client_secret": secret}
        elif client_id:
            fields["client_id"] = client_id
        return await self.fetcher.post(url, form=fields, headers=headers, secret=secret)

    def _method(self) -> str:
        supported = self.issuer.token_endpoint_auth_methods_supported or ()
        usable = (method for method in (*SECRET_METHODS, "none") if method in supported)
        return self.client.token_endpoint_auth_method or next(usable, SECRET_METHODS[0])
