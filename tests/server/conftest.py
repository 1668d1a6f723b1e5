"""One subject server, reached in every way. Its processes are shared by all the tests."""

import json
from contextlib import ExitStack
from functools import cache

import pytest
from anyio.from_thread import start_blocking_portal

from tests.server import subject
from tests.server.peer import ABLE, NEW, OLD, HTTPPeer, MemoryPeer, StdioPeer
from tests.server.serving import announced, subject_process
from tests.support.official import REVISIONS

WAYS = [(revision, way) for way in ("memory", "stdio", "http") for revision in REVISIONS]
WAYS += [(revision, way) for way in ("stdio-trio", "stdio-threads", "http-trio") for revision in (OLD, NEW)]


def pytest_generate_tests(metafunc):
    """`@pytest.mark.parametrize` cannot narrow a fixture by a rule, so `only(...)` leaves one here."""
    if "way" in metafunc.fixturenames:
        applies = getattr(metafunc.function, "applies", lambda revision, way: True)
        metafunc.parametrize("way", [each for each in WAYS if applies(*each)], ids="-".join)


class World:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        self._peers = {}
        self.url = cache(self._serve_http)
        self._memory = cache(lambda: (stack.enter_context(start_blocking_portal()), subject.build()))

    def log(self, way):
        return self._folder / f"{way}.log"

    def _serve_http(self, way):
        return self._stack.enter_context(announced(subject_process(way, self.log(way)), self.log(way)))

    def peer(self, revision, way, capabilities=ABLE):
        key = (revision, way, json.dumps(capabilities))
        peer = self._peers.get(key)
        if peer is None or (isinstance(peer, StdioPeer) and peer.process.poll() is not None):
            if way == "memory":
                peer = MemoryPeer(*self._memory(), revision, capabilities)
            elif way.startswith("stdio"):
                peer = StdioPeer(subject_process(way, self.log(way)), revision, capabilities)
            else:
                peer = HTTPPeer(self.url(way), revision, capabilities)
            self._peers[key] = self._stack.enter_context(peer)
        peer.forget()
        return peer


@pytest.fixture(scope="package")
def world(tmp_path_factory, private_user_folders):
    with ExitStack() as stack:
        yield World(stack, tmp_path_factory.mktemp("logs"))


@pytest.fixture
def peer(world, way):
    return world.peer(*way)


@pytest.fixture
def server_log(world, way, caplog):
    """A function that gives what the server has logged."""
    return (lambda: caplog.text) if way[1] == "memory" else world.log(way[1]).read_text


@pytest.fixture(autouse=True, scope="package")
def private_user_folders(tmp_path_factory):
    """As in the folder above, but once: the processes here outlive a test."""
    home = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        for kind in ("STATE", "DATA", "CONFIG"):
            patch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
        yield
