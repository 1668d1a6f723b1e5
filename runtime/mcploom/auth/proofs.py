"""The JWTs that a client signs: DPoP proofs (RFC 9449) and client assertions (RFC 7523)."""

import base64
import hashlib
import secrets
import time
from typing import Any

import httpx

from mcploom.auth import urls
from mcploom.errors import DefinitionError

CURVE_ALGORITHMS = {"P-256": "ES256", "P-384": "ES384", "P-521": "ES512", "Ed25519": "EdDSA"}


def sha256_text(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()


def sign(header: dict[str, Any], claims: dict[str, Any], key: Any) -> str:
    from joserfc import jwt

    claims = {"jti": secrets.token_urlsafe(16), "iat": int(time.time()), **claims}
    return jwt.encode(header, claims, key, algorithms=[header["alg"]])


class DPoP:
    """Makes proofs of holding a key, each with the nonce that its recipient last asked for."""

    def __init__(self) -> None:
        self._nonces: dict[tuple[str, bool], str] = {}
        self._jwk: dict[str, Any] | None = None
        self._key: Any = None

    @staticmethod
    def new_key() -> dict[str, Any]:
        from joserfc.jwk import ECKey

        return dict(ECKey.generate_key("P-256").as_dict(private=True))

    def proof(self, jwk: dict[str, Any], method: str, url: str, access_token: str | None = None) -> str:
        if jwk != self._jwk:
            from joserfc.jwk import ECKey

            self._jwk, self._key = jwk, ECKey.import_key(jwk)
        claims = {"htm": method, "htu": urls.bare(url)}
        if access_token is not None:
            claims["ath"] = sha256_text(access_token)
        if nonce := self._nonces.get((urls.origin(url), access_token is None)):
            claims["nonce"] = nonce
        header = {"typ": "dpop+jwt", "alg": "ES256", "jwk": self._key.as_dict(private=False)}
        return sign(header, claims, self._key)

    def note_nonce(self, url: str, headers: httpx.Headers, *, from_issuer: bool) -> bool:
        """An issuer and a resource on one host each have a nonce of their own."""
        if nonce := headers.get("dpop-nonce"):
            self._nonces[urls.origin(url), from_issuer] = nonce
        return bool(nonce)


class SigningKey:
    """A client's private key, with which it proves who it is in place of a secret."""

    def __init__(self, pem: str | bytes, algorithm: str | None, key_id: str | None) -> None:
        from joserfc import errors, jwk

        for key_class in (jwk.RSAKey, jwk.ECKey, jwk.OKPKey):
            try:
                self._key = key_class.import_key(pem)
                default = CURVE_ALGORITHMS.get(str(self._key.get("crv")), "RS256")
                self._header = {"alg": algorithm or default, **({"kid": key_id} if key_id else {})}
                sign(self._header, {}, self._key)
                return
            except (errors.JoseError, ValueError, TypeError):
                continue
        suited = f" that suits {algorithm}" if algorithm else ""
        raise DefinitionError(f"private_key must be the PEM text of an unencrypted private key{suited}")

    def assertion(self, client_id: str, issuer: str) -> str:
        # The audience is the issuer: an endpoint's URL could be one that a false issuer chose to name.
        claims = {"iss": client_id, "sub": client_id, "aud": issuer, "exp": int(time.time()) + 300}
        return sign(self._header, claims, self._key)
