"""The ways to run a server under test."""

import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import uvicorn
from anyio.from_thread import start_blocking_portal

from tests.server.peer import ABLE, NEW, PATIENCE, HTTPPeer, MemoryPeer, until
from tests.support.needs import ROOT

MCPLOOM = [sys.executable, "-P", "-m", "mcploom_codegen"]


def subject_process(way, log, limits=None, **streams):
    command = [sys.executable, "-m", "tests.server.subject", way, json.dumps(limits or {})]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | streams
    with log.open("ab") as stderr:
        return subprocess.Popen(command, cwd=ROOT, stderr=stderr, **streams)


@contextmanager
def announced(process, log):
    """The URL that an HTTP server writes to its log. The process is stopped afterwards."""
    with process:
        try:
            until(lambda: "http://" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield re.search(r"http://\S+", log.read_text())[0]
        finally:
            process.kill()


@contextmanager
def run_over_http(target, log, **options):
    with log.open("ab") as stderr:
        command = [*MCPLOOM, "run", str(target), "--http", "--port", "0"]
        process = subprocess.Popen(command, stderr=stderr, **options)
    with announced(process, log) as url:
        yield url


@contextmanager
def in_thread(app, lifespan="on"):
    """The origin of an ASGI app that runs on uvicorn in this process."""
    config = uvicorn.Config(app, lifespan=lifespan, log_config=None, ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


@contextmanager
def connected(server, revision=NEW, transport="memory", capabilities=ABLE):
    """A peer of a server that a test has built for itself."""
    if transport == "http":
        with in_thread(server.asgi()) as origin, HTTPPeer(f"{origin}/mcp", revision, capabilities) as peer:
            yield peer
    else:
        with start_blocking_portal() as portal, MemoryPeer(portal, server, revision, capabilities) as peer:
            yield peer
