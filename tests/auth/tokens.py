"""Tokens that no server may accept, each made from a provider and the server's URL."""

import base64
import hmac
import json
import time

from joserfc import jwt
from joserfc.jwk import ECKey


def segment(value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def unsigned(provider, url):
    return f"{segment({'alg': 'none'})}.{segment(provider.claims(url))}."


def algorithm_swapped(provider, url):
    """Signed with the issuer's public key as a shared secret."""
    body = f"{segment({'alg': 'HS256', 'kid': provider.key.kid})}.{segment(provider.claims(url))}"
    return f"{body}.{segment(hmac.digest(provider.key.as_pem(private=False), body.encode(), 'sha256'))}"


def with_its_own_key(provider, url):
    key = ECKey.generate_key("P-256")
    header = {"alg": "ES256", "kid": provider.key.kid, "jwk": key.as_dict(private=False)}
    return jwt.encode(header, provider.claims(url), key)


def altered(provider, url):
    header, _, signature = provider.mint(url).split(".")
    return f"{header}.{segment(provider.claims(url, sub='root'))}.{signature}"


BAD_TOKENS = {
    "expired": lambda provider, url: provider.mint(url, exp=time.time() - 1),
    "no expiry": lambda provider, url: provider.mint(url, exp=None),
    "expiry as text": lambda provider, url: provider.mint(url, exp="99999999999"),
    "not yet valid": lambda provider, url: provider.mint(url, nbf=time.time() + 600),
    "wrong audience": lambda provider, url: provider.mint("https://other.test/mcp"),
    "longer audience": lambda provider, url: provider.mint(f"{url}2"),
    "no audience": lambda provider, url: provider.mint(None),
    "empty audience": lambda provider, url: provider.mint([]),
    "wrong issuer": lambda provider, url: provider.mint(url, iss="https://other.test"),
    "issuer with a slash": lambda provider, url: provider.mint(url, iss=f"{provider.issuer}/"),
    "no issuer": lambda provider, url: provider.mint(url, iss=None),
    "no subject": lambda provider, url: provider.mint(url, sub=None),
    "bound to a key": lambda provider, url: provider.mint(url, cnf={"jkt": "thumbprint"}),
    "unsigned": unsigned,
    "algorithm swapped": algorithm_swapped,
    "with its own key": with_its_own_key,
    "altered": altered,
    "opaque": lambda provider, url: "b3BhcXVl",
}
