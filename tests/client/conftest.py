import pytest

from tests.client.fakes import Fake


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture(params=["stateless", "handshake"])
def fake(request):
    return Fake(handshake=request.param == "handshake")
