"""Acting for a user: the authorization-code flow with PKCE, and the logins that it leaves in a store."""

import logging
import re
import secrets
import shlex
import time
from typing import Unpack
from urllib.parse import urlencode

import httpx

from mcploom.auth import urls
from mcploom.auth.browser import Browser, open_browser, open_redirect
from mcploom.auth.challenge import Challenge
from mcploom.auth.discovery import DefaultEndpoints, Discovery, IssuerMetadata
from mcploom.auth.endpoint import SECRET_METHODS, TokenEndpoint
from mcploom.auth.errors import LoginRequiredError, OAuthError, excerpt
from mcploom.auth.fetch import Fetcher
from mcploom.auth.flow import Flow, FlowOptions, Session
from mcploom.auth.proofs import sha256_text
from mcploom.auth.scopes import scope_list
from mcploom.auth.store import FileStore, Login, Registration, TokenStore
from mcploom.errors import AuthError, DefinitionError

logger = logging.getLogger("mcploom.auth")


class OAuth(Flow):
    """Signs the user in when a server asks for it, and keeps them signed in.

    To the authorization server, the program is `client_id` if that is given; or else the metadata
    document at `client_metadata_url` if it accepts those; or else a client that registers itself.
    With `browser=None`, the user is never asked. `issuer` is the only authorization server to deal with.
    """

    def __init__(
        self,
        *,
        issuer: str | None = None,
        client_id: str | None = None,
        client_secret: str | None = None,
        client_metadata_url: str | None = None,
        client_name: str = "mcploom",
        redirect_uri: str | None = None,
        browser: Browser | None = open_browser,
        timeout: float = 300,
        store: TokenStore | None = None,
        **options: Unpack[FlowOptions],
    ) -> None:
        super().__init__(FileStore() if store is None else store, issuer, **options)
        if client_secret and not (client_id and issuer):
            raise DefinitionError("A client secret needs the client's id, and the issuer that it is for")
        if client_metadata_url and not (
            client_metadata_url.startswith("https://") and urls.path_of(client_metadata_url)
        ):
            raise DefinitionError("client_metadata_url must be an HTTPS URL with a path")
        self._client = Registration(client_id=client_id, client_secret=client_secret) if client_id else None
        self._client_metadata_url = client_metadata_url
        self._client_name = client_name
        self._redirect_uri = redirect_uri and urls.setting("redirect_uri", redirect_uri)
        self._browser = browser
        self._timeout = timeout

    async def sign_in(self, url: str) -> Login:
        """Signs in to the server at `url` now, whatever is stored."""
        reply = await Fetcher(self._transport).post(
            urls.setting("The server's URL", url),
            json={"jsonrpc": "2.0", "id": 0, "method": "ping"},
            headers={"accept": "application/json, text/event-stream"},
        )
        session = self._session(url)
        async with session.renewing():
            challenge = Challenge.parse(reply.headers.get("www-authenticate", ""))
            return await self._sign_in(session, self._fetcher(url), challenge, afresh=True)

    def _may_use(self, login: Login) -> bool:
        return super()._may_use(login) and (
            not self._client or self._client.client_id == login.client.client_id
        )

    async def _authorize(self, session: Session, fetcher: Fetcher, challenge: Challenge) -> bool:
        if self._browser is not None:
            return await super()._authorize(session, fetcher, challenge)
        server = excerpt(urls.bare(session.url))
        command, need = ["mcploom", "login", server], "needs you to sign in (HTTP 401)"
        if challenge.error == "insufficient_scope":
            need = "needs more permission than you gave (HTTP 403)"
            scopes = scope_list(session.login.scopes if session.login else None, challenge.scopes)
            command.append(f"--scope={excerpt(' '.join(scopes))}")
        raise LoginRequiredError(f"{server} {need}. Run: {shlex.join(command)}")

    async def _grant(
        self, fetcher: Fetcher, found: Discovery, scopes: list[str], previous: Login | None
    ) -> Login:
        issuer, name = found.issuer, excerpt(found.issuer.issuer)
        if self._browser is None:
            raise LoginRequiredError("Signing in needs a browser=")
        if issuer.authorization_endpoint is None:
            raise AuthError(f"{name} does not let users sign in: it has no authorization_endpoint")
        if "S256" not in (issuer.code_challenge_methods_supported or ()):
            raise AuthError(f"{name} does not say that it supports PKCE with S256, so signing in is not safe")
        # The browser visits the first of these, and signing out, much later, the last.
        for endpoint in (issuer.authorization_endpoint, issuer.token_endpoint, issuer.revocation_endpoint):
            if endpoint is not None:
                await fetcher.check(endpoint)
        # Asked for alone, it would take the place of the issuer's default scopes.
        if scopes and "offline_access" in (issuer.scopes_supported or ()):
            scopes = scope_list(scopes, ["offline_access"])

        state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(64)
        last_uri = previous.client.redirect_uri if previous else None
        async with open_redirect(self._redirect_uri, last_uri) as redirect:
            client = self._known_client(found, scopes, previous, redirect.uri)
            client = client or await self._register(fetcher, found, scopes, redirect.uri)
            query = {
                "response_type": "code",
                "client_id": client.client_id,
                "redirect_uri": redirect.uri,
                "state": state,
                "code_challenge": sha256_text(verifier),
                "code_challenge_method": "S256",
                "resource": found.resource,
                **({"scope": " ".join(scopes)} if scopes else {}),
            }
            url = urls.with_query(str(httpx.URL(issuer.authorization_endpoint)), urlencode(query))
            response = await redirect.visit(self._browser, url, state, self._timeout)

        client = client.model_copy(update={"redirect_uri": redirect.uri})
        form = {
            "grant_type": "authorization_code",
            "code": code_in(response, issuer),
            "redirect_uri": redirect.uri,
            "code_verifier": verifier,
        }
        login = Login(resource=found.resource, issuer=issuer, client=client, scopes=scopes)
        return await self._redeem(fetcher, found, login, form)

    def _known_client(
        self, found: Discovery, scopes: list[str], previous: Login | None, redirect_uri: str
    ) -> Registration | None:
        issuer = found.issuer
        if self._client:
            bound = self._stored(found.server)
            if bound and bound.issuer.issuer != issuer.issuer:
                raise AuthError(
                    f"{urls.bare(found.server)} now uses the authorization server {excerpt(issuer.issuer)}, "
                    f"but the client {self._client.client_id} belongs to {excerpt(bound.issuer.issuer)}. "
                    "If it belongs to both, pass issuer=, or --issuer to `mcploom login`"
                )
            self._issuer = issuer.issuer
            return self._client
        if self._client_metadata_url and issuer.client_id_metadata_document_supported:
            return Registration(client_id=self._client_metadata_url)
        if previous is None or not previous.client.dynamic:
            return previous.client if previous else None
        # An issuer that has forgotten a client shows the user an error and never redirects. So a
        # registration of our own is used again only while nothing casts doubt on it.
        client = previous.client
        still_fits = (
            previous.tokens is not None
            and client.redirect_uri == redirect_uri
            and (client.client_secret_expires_at or float("inf")) > time.time()
            and (client.scope is None or set(scopes) <= set(client.scope.split()))
        )
        return client if still_fits else None

    async def _register(
        self, fetcher: Fetcher, found: Discovery, scopes: list[str], redirect_uri: str
    ) -> Registration:
        issuer = found.issuer
        if issuer.registration_endpoint is None:
            raise AuthError(
                f"{excerpt(issuer.issuer)} does not register clients by itself. Register one there, "
                "and pass client_id=, or --client-id to `mcploom login`"
            )
        methods = issuer.token_endpoint_auth_methods_supported or ["none"]
        method = next((method for method in ("none", *SECRET_METHODS) if method in methods), "none")
        grants = ["authorization_code", "refresh_token"]
        scope = " ".join(scope_list(scopes, found.default_scopes))
        request = {
            "client_name": self._client_name,
            "application_type": "native" if urls.is_loopback(redirect_uri) else "web",
            "redirect_uris": [redirect_uri],
            "grant_types": [grant for grant in grants if grant in (issuer.grant_types_supported or grants)],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
            **({"scope": scope} if scope else {}),
        }
        reply = await fetcher.post(issuer.registration_endpoint, json=request)
        if isinstance(issuer, DefaultEndpoints) and reply.status >= 300:
            raise AuthError(
                f"{urls.bare(found.server)} offers no way to sign in. If it takes a fixed token or key, "
                "send that with auth= or headers="
            )
        return reply.parse(Registration).model_copy(update={"dynamic": True})


def code_in(response: dict[str, str], issuer: IssuerMetadata) -> str:
    """Checks who answered (RFC 9207) before it believes anything in the answer, even an error."""
    name = excerpt(issuer.issuer)
    if "iss" not in response and issuer.authorization_response_iss_parameter_supported:
        raise AuthError(f"The authorization response lacks the iss parameter that {name} promises")
    if response.get("iss", issuer.issuer) != issuer.issuer:
        raise AuthError(f"The authorization response comes from {excerpt(response['iss'])!r}, not {name!r}")
    if "error" in response:
        reason = ": ".join(filter(None, (response["error"], response.get("error_description"))))
        raise OAuthError(f"{name} refused the sign-in, {excerpt(reason)}", excerpt(response["error"]))
    if not response.get("code"):
        raise AuthError(f"The authorization response from {name} has no code")
    return response["code"]


def stored_auth(url: str) -> OAuth | None:
    """Uses and refreshes what `mcploom login` saved, and raises `LoginRequiredError` if that is not enough.

    None for a URL that has a user and password of its own.
    """
    return None if re.match(r"[^/]*//[^/?#]*@", url) else OAuth(browser=None)


async def sign_out(
    url: str | None, *, store: TokenStore | None = None, transport: httpx.AsyncBaseTransport | None = None
) -> list[str]:
    """Forgets the logins for a server, or all for None, and asks their issuers to revoke the tokens.

    Returns the resources that were signed out of.
    """
    store = FileStore() if store is None else store
    logins = store.logins() if url is None else store.find(url)
    for key in [login.key for login in logins]:
        async with store.lock(key):
            login = store.get(key)
            store.delete(key)
        if login and login.tokens:
            try:
                await TokenEndpoint(Fetcher(transport), login.issuer, login.client).revoke(login.tokens)
            except AuthError as error:
                logger.warning("The tokens are forgotten here, but were not revoked: %s", error)
    return list(dict.fromkeys(login.resource for login in logins))
