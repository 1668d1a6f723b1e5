"""What every way of signing in shares: sending the token, refreshing it, and answering challenges."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import ClassVar, TypedDict

import httpx

from mcploom.auth import urls
from mcploom.auth.challenge import Challenge
from mcploom.auth.discovery import Discovery, discover
from mcploom.auth.endpoint import TokenEndpoint
from mcploom.auth.errors import OAuthError, excerpt
from mcploom.auth.fetch import AddressGuard, Fetcher
from mcploom.auth.proofs import DPoP, SigningKey
from mcploom.auth.scopes import scope_list
from mcploom.auth.store import Login, Tokens, TokenStore, holding
from mcploom.concurrency import uninterrupted
from mcploom.errors import AuthError

# New tokens for one request: enough for a refresh, a sign-in and a step-up.
MAX_RENEWALS = 3
# For this many seconds, a grant that did not satisfy the server is not asked for again.
FUTILE_FOR = 60
MAX_SERVERS = 256

logger = logging.getLogger("mcploom.auth")


class FlowOptions(TypedDict, total=False):
    scopes: Iterable[str]
    """What to ask for, besides what a challenge names. By default, what the server advertises."""
    dpop: bool | None
    """Whether to bind tokens to a key. By default, when the server asks for it."""
    allow_private: bool
    """Lets a remote server name an authorization server on a private network."""
    transport: httpx.AsyncBaseTransport | None
    """For discovery and token requests. By default, the certificates and proxy of the `Client`."""


@dataclass
class Session:
    """What a flow knows of one server."""

    url: str
    login: Login | None
    granted_at: float = -math.inf
    accepted: bool = False
    """Whether the server has taken a token since the last grant."""
    failure: AuthError | None = None
    _lock: Lock = field(default_factory=Lock)

    def renewing(self) -> AbstractAsyncContextManager[None]:
        # Each `SyncClient` has an event loop of its own, and several may share a flow.
        return holding(partial(self._lock.acquire, blocking=False), self._lock.release, math.inf)

    @property
    def tokens(self) -> Tokens | None:
        return self.login.tokens if self.login else None


class Flow(httpx.Auth, ABC):
    """An `httpx.Auth` for any number of servers, each with tokens of its own. Subclasses give the grant."""

    extension: ClassVar[str | None] = None
    """The protocol extension that a client with this flow declares."""

    def __init__(
        self,
        store: TokenStore,
        issuer: str | None,
        *,
        scopes: Iterable[str] = (),
        dpop: bool | None = None,
        allow_private: bool = False,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self.store = store
        self._scopes = scope_list(scopes)
        self._issuer = issuer
        self._use_dpop = dpop
        self._allow_private = allow_private
        self._transport = transport
        self._signing_key: SigningKey | None = None
        self._dpop = DPoP()
        self._sessions: dict[str, Session] = {}

    @abstractmethod
    async def _grant(
        self, fetcher: Fetcher, found: Discovery, scopes: list[str], previous: Login | None
    ) -> Login:
        """Gets new tokens. `previous` is the login that they replace."""

    def _may_use(self, login: Login) -> bool:
        return self._issuer in (None, login.issuer.issuer)

    def sync_auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        raise AuthError(f"{type(self).__name__} works with Client, SyncClient and httpx.AsyncClient only")

    async def async_auth_flow(self, request: httpx.Request) -> AsyncGenerator[httpx.Request, httpx.Response]:
        await request.aread()
        session = self._session(request.extensions.get("mcploom.server") or str(request.url))
        transport = request.extensions.get("mcploom.transport")
        pause_deadline = request.extensions.get("mcploom.pause_deadline", nullcontext)
        if session.login and session.tokens and session.tokens.refresh_due():
            with pause_deadline():
                await self._refresh_early(session, session.login, transport)
        renewals, refreshed, nonce_tried = 0, False, False
        while True:
            if sent := session.tokens:
                self._sign(request, sent)
            response = yield request
            has_nonce = bool(sent and sent.dpop_key) and self._dpop.note_nonce(
                str(request.url), response.headers, from_issuer=False
            )
            session.accepted = session.accepted or (sent == session.tokens and response.status_code != 401)
            if response.status_code not in (401, 403):
                return
            challenge = Challenge.parse(response.headers.get("www-authenticate", ""))
            if has_nonce and challenge.error == "use_dpop_nonce":
                if nonce_tried:
                    return
                nonce_tried = True
                continue
            step_up = challenge.error == "insufficient_scope"
            if renewals == MAX_RENEWALS or (response.status_code == 403 and not step_up):
                return
            with pause_deadline():
                fetcher = self._fetcher(session.url, transport)
                if not await self._renew(session, fetcher, sent, challenge, not (refreshed or step_up)):
                    return
            renewals, refreshed, nonce_tried = renewals + 1, refreshed or sent is not None, False

    def _sign(self, request: httpx.Request, tokens: Tokens) -> None:
        request.headers["authorization"] = f"{tokens.scheme} {tokens.access_token}"
        if tokens.scheme == "DPoP" and tokens.dpop_key:
            proof = self._dpop.proof(tokens.dpop_key, request.method, str(request.url), tokens.access_token)
            request.headers["dpop"] = proof
        elif "dpop" in request.headers:
            del request.headers["dpop"]

    def _session(self, url: str) -> Session:
        if url not in self._sessions:
            if len(self._sessions) >= MAX_SERVERS:
                del self._sessions[next(iter(self._sessions))]
            # Another thread may get there first while this one reads the store, and all must share one lock.
            return self._sessions.setdefault(url, Session(url, self._stored(url)))
        return self._sessions[url]

    def _stored(self, url: str) -> Login | None:
        return next(filter(self._may_use, self.store.find(url)), None)

    async def _refresh_early(
        self, session: Session, login: Login, transport: httpx.AsyncBaseTransport | None
    ) -> None:
        try:
            session.login = await self._refresh(self._fetcher(session.url, transport), login)
        except AuthError as error:
            if login.tokens and login.tokens.expired():
                raise
            logger.warning("Could not refresh a token that is about to expire: %s", error)

    async def _refresh(self, fetcher: Fetcher, stale: Login) -> Login | None:
        """Refreshes, unless another call or process already has. A refused login loses its tokens."""
        async with self.store.lock(stale.key):
            login = self.store.get(stale.key)
            if login is None or not self._may_use(login):
                return None
            tokens = login.tokens
            if (
                not tokens
                or not tokens.refresh_token
                or (tokens != stale.tokens and not tokens.refresh_due())
            ):
                return login
            form = {
                "grant_type": "refresh_token",
                "refresh_token": tokens.refresh_token,
                "resource": login.resource,
            }
            # Its address passed the guard when the user signed in.
            endpoint = self._endpoint(Fetcher(fetcher.transport), login)
            # Once the issuer has rotated the refresh token, to miss its answer is to lose the login.
            return await uninterrupted(self._rotate(login, endpoint.request(form, tokens.dpop_key)))

    async def _rotate(self, login: Login, request: Awaitable[Tokens]) -> Login:
        try:
            tokens = await request
        except OAuthError as error:
            if error.error in ("temporarily_unavailable", "server_error"):
                raise
            logger.info("The login for %s has ended: %s", excerpt(login.resource), error)
            tokens = None
        login = login.model_copy(update={"tokens": tokens})
        self.store.save(login)
        return login

    async def _renew(
        self, session: Session, fetcher: Fetcher, sent: Tokens | None, challenge: Challenge, may_refresh: bool
    ) -> bool:
        """Finds tokens other than those `sent`. Calls that wait here together share one outcome."""
        earlier_failure = session.failure
        async with session.renewing():
            if session.failure is not earlier_failure and session.failure is not None:
                raise session.failure
            try:
                session.login = login = self._stored(session.url)
                if (
                    login
                    and login.tokens
                    and (login.tokens.refresh_due() or (may_refresh and login.tokens == sent))
                ):
                    session.login = await self._refresh(fetcher, login)
                if session.tokens not in (None, sent):
                    return True
                return await self._authorize(session, fetcher, challenge)
            except AuthError as error:
                session.failure = error
                raise

    async def _authorize(self, session: Session, fetcher: Fetcher, challenge: Challenge) -> bool:
        """Gets a new grant, unless one just like it has just been tried in vain."""
        if session.login and session.tokens and time.monotonic() < session.granted_at + FUTILE_FOR:
            step_up = challenge.error == "insufficient_scope"
            if set(challenge.scopes) <= set(session.login.scopes) and (step_up or not session.accepted):
                return False
        await self._sign_in(session, fetcher, challenge)
        return True

    async def _sign_in(
        self, session: Session, fetcher: Fetcher, challenge: Challenge, *, afresh: bool = False
    ) -> Login:
        known_issuer = self._issuer or (session.login.issuer.issuer if session.login else None)
        found = await discover(fetcher, session.url, challenge, known_issuer)
        if self._issuer not in (None, found.issuer.issuer):
            raise AuthError(
                f"{urls.bare(session.url)} uses the authorization server {excerpt(found.issuer.issuer)}, "
                f"but these credentials are for {self._issuer}"
            )
        previous = self.store.get((found.issuer.issuer, found.resource))
        previous = previous if previous and self._may_use(previous) else None
        if previous and afresh:
            previous = previous.model_copy(update={"tokens": None})
        needed = scope_list(self._scopes, challenge.scopes) or found.default_scopes
        scopes = scope_list(previous.scopes if previous and previous.tokens else None, needed)
        login = await self._grant(fetcher, found, scopes, previous)
        async with self.store.lock(login.key):
            self.store.save(login)
        session.login, session.granted_at, session.accepted = login, time.monotonic(), False
        return login

    async def _redeem(self, fetcher: Fetcher, found: Discovery, login: Login, form: dict[str, str]) -> Login:
        """Trades a grant for the login's tokens."""
        bound = found.wants_dpop if self._use_dpop is None else self._use_dpop
        tokens = await self._endpoint(fetcher, login).request(
            {**form, "resource": login.resource}, DPoP.new_key() if bound else None
        )
        return login.model_copy(update={"tokens": tokens})

    def _fetcher(self, server: str, transport: httpx.AsyncBaseTransport | None = None) -> Fetcher:
        return Fetcher(self._transport or transport, AddressGuard(server, self._allow_private))

    def _endpoint(self, fetcher: Fetcher, login: Login) -> TokenEndpoint:
        return TokenEndpoint(fetcher, login.issuer, login.client, self._signing_key, self._dpop)
