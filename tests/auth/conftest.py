import time
from contextlib import ExitStack

import pytest

from mcploom.auth import JWTVerifier
from tests.auth.provider import Provider
from tests.auth.world import notes, serving


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda make_app: stack.enter_context(serving(make_app))


@pytest.fixture
def provider(serve):
    made = []
    serve(lambda origin: made.append(Provider(origin)) or made[0].app)
    return made[0]


@pytest.fixture
def url(serve, provider):
    """A server that trusts the provider, and needs the scope `read`."""

    def app(origin):
        return notes(JWTVerifier(provider.issuer, f"{origin}/mcp", scopes=["read"])).asgi()

    return f"{serve(app)}/mcp"


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the wall clock on, for the client, the server and the provider alike."""

    def skip(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return skip
