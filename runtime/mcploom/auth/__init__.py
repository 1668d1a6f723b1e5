"""Authorization: verifiers that protect a server, and `httpx.Auth` flows that sign in to one.

Each name is imported on first use, so a server loads no client flow and a client no verifier.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcploom.auth.errors import InvalidTokenError, LoginRequiredError, OAuthError
    from mcploom.auth.introspection import IntrospectionVerifier
    from mcploom.auth.jwt import JWTVerifier
    from mcploom.auth.machine import ClientCredentials, EnterpriseAuth, WorkloadIdentity
    from mcploom.auth.oauth import OAuth, sign_out, stored_auth
    from mcploom.auth.store import FileStore, Login, MemoryStore, TokenStore
    from mcploom.auth.verifier import StaticTokens, Verifier

__all__ = [
    "ClientCredentials",
    "EnterpriseAuth",
    "FileStore",
    "IntrospectionVerifier",
    "InvalidTokenError",
    "JWTVerifier",
    "Login",
    "LoginRequiredError",
    "MemoryStore",
    "OAuth",
    "OAuthError",
    "StaticTokens",
    "TokenStore",
    "Verifier",
    "WorkloadIdentity",
    "sign_out",
    "stored_auth",
]

_MODULES = {
    "errors": ("InvalidTokenError", "LoginRequiredError", "OAuthError"),
    "introspection": ("IntrospectionVerifier",),
    "jwt": ("JWTVerifier",),
    "machine": ("ClientCredentials", "EnterpriseAuth", "WorkloadIdentity"),
    "oauth": ("OAuth", "sign_out", "stored_auth"),
    "store": ("FileStore", "Login", "MemoryStore", "TokenStore"),
    "verifier": ("StaticTokens", "Verifier"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
