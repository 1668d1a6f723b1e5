"""Where tokens are kept: one login for each issuer and resource."""

import hashlib
import json
import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import anyio
import platformdirs
from pydantic import Field, ValidationError

from mcploom.auth import urls
from mcploom.auth.discovery import IssuerMetadata
from mcploom.auth.fetch import TIMEOUT, Document
from mcploom.errors import AuthError
from mcploom.files import write_atomically
from mcploom.jsonrpc import describe

FORMAT_VERSION = 1
# Longer than any holder needs: a refresh is two requests at most.
LOCK_TIMEOUT = 3 * TIMEOUT

logger = logging.getLogger("mcploom.auth")

Key = tuple[str, str]
"""An issuer and a resource."""


class Registration(Document):
    """Who this program is to one authorization server."""

    client_id: str
    client_secret: str | None = Field(default=None, repr=False)
    client_secret_expires_at: float | None = None
    token_endpoint_auth_method: str | None = None
    scope: str | None = None
    redirect_uri: str | None = None
    dynamic: bool = False


class Tokens(Document):
    access_token: str = Field(repr=False)
    refresh_token: str | None = Field(default=None, repr=False)
    dpop_key: dict[str, Any] | None = Field(default=None, repr=False)
    """The private key that the tokens are bound to, if they are."""
    scheme: str = "Bearer"
    issued_at: float
    expires_at: float | None = None

    def expired(self) -> bool:
        return self.expires_at is not None and time.time() >= self.expires_at

    def refresh_due(self) -> bool:
        if self.refresh_token is None or self.expires_at is None:
            return False
        return time.time() >= self.expires_at - min(30, (self.expires_at - self.issued_at) / 4)


class Login(Document):
    """All that it takes to use and renew one authorization. A pydantic model, so a store can serialise it."""

    resource: str
    issuer: IssuerMetadata
    client: Registration
    scopes: list[str]
    """What was asked for, which may be more than was granted."""
    tokens: Tokens | None = None

    @property
    def key(self) -> Key:
        return self.issuer.issuer, self.resource


class TokenStore(ABC):
    """Subclass it to keep logins in a keyring or a database. A store belongs to one user."""

    @abstractmethod
    def logins(self) -> list[Login]: ...

    @abstractmethod
    def save(self, login: Login) -> None: ...

    @abstractmethod
    def delete(self, key: Key) -> None: ...

    @abstractmethod
    def lock(self, key: Key) -> AbstractAsyncContextManager[None]:
        """Excludes everyone else who shares the store. It is held around each change of a login."""

    def get(self, key: Key) -> Login | None:
        return next((login for login in self.logins() if login.key == key), None)

    def find(self, url: str) -> list[Login]:
        """The logins for a server: first those for the most specific resource, and of those the newest."""
        return sorted(
            (login for login in self.logins() if urls.covers(login.resource, url)),
            key=lambda login: (
                len(login.resource.rstrip("/")),
                login.tokens.issued_at if login.tokens else 0,
            ),
            reverse=True,
        )


class MemoryStore(TokenStore):
    """Keeps logins for the life of this object."""

    def __init__(self) -> None:
        self._logins: dict[Key, Login] = {}
        self._locks: dict[Key, Lock] = {}

    def logins(self) -> list[Login]:
        return list(self._logins.values())

    def save(self, login: Login) -> None:
        self._logins[login.key] = login

    def delete(self, key: Key) -> None:
        self._logins.pop(key, None)

    def lock(self, key: Key) -> AbstractAsyncContextManager[None]:
        lock = self._locks.setdefault(key, Lock())
        return holding(partial(lock.acquire, blocking=False), lock.release)


class FileStore(TokenStore):
    """Keeps each login in a file that only the user can read. Any number of processes may share it."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        default = platformdirs.user_state_path("mcploom", appauthor=False) / "tokens"
        self.folder = Path(folder).expanduser() if folder else default

    def _path(self, key: Key) -> Path:
        return self.folder / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.login.json"

    def logins(self) -> list[Login]:
        logins = []
        for path in self.folder.glob("*.login.json"):
            try:
                logins.append(read_login(path))
            except AuthError as error:  # It may be another server's, and must not keep us from this one.
                logger.warning("%s", error)
        return [login for login in logins if login]

    def get(self, key: Key) -> Login | None:
        return read_login(self._path(key))

    def save(self, login: Login) -> None:
        document = {"version": FORMAT_VERSION, **login.model_dump(mode="json", exclude_none=True)}
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path(login.key), json.dumps(document, indent=2), private=True)
        except OSError as error:
            raise AuthError(f"Could not save tokens in {self.folder}: {error.strerror}") from None

    def delete(self, key: Key) -> None:
        self._path(key).unlink(missing_ok=True)

    def lock(self, key: Key) -> AbstractAsyncContextManager[None]:
        import filelock

        lock = filelock.FileLock(self._path(key).with_suffix(".lock"), mode=0o600, thread_local=False)

        def acquire() -> bool:
            try:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock.acquire(blocking=False)
            except filelock.Timeout:
                return False
            except OSError as error:
                raise AuthError(f"Could not lock the tokens in {self.folder}: {error.strerror}") from None
            return True

        return holding(acquire, lock.release)


def read_login(path: Path) -> Login | None:
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > FORMAT_VERSION:
            raise AuthError(f"{path} was written by a newer mcploom. Upgrade, or delete it and sign in again")
        return Login.model_validate(document)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise AuthError(f"Could not read {path}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError) as error:
        problem = describe(error) if isinstance(error, ValidationError) else "it is not a saved login"
        raise AuthError(f"{path} is damaged ({problem}). Delete it and sign in again") from None


@asynccontextmanager
async def holding(
    acquire: Callable[[], bool], release: Callable[[], None], timeout: float = LOCK_TIMEOUT
) -> AsyncIterator[None]:
    """Polls for a lock, so that the wait can be cancelled and works across event loops and processes."""
    deadline = anyio.current_time() + timeout
    while not acquire():
        if anyio.current_time() > deadline:
            raise AuthError(f"Another program has kept the token store locked for {timeout} seconds")
        await anyio.sleep(0.02)
    try:
        yield
    finally:
        release()
