"""Running `mcploom` as a user does: in a pipeline, at a terminal, or as a web server."""

import os
import pty
import re
import select
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

MCPLOOM = [sys.executable, "-P", "-m", "mcploom_codegen"]
SHOP = str(Path(__file__).with_name("shop.py"))


def mcploom(*args, status=0, input="", **options):
    done = subprocess.run([*MCPLOOM, *map(str, args)], input=input.encode(), capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    return done


def until(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def on_http(target, *flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*MCPLOOM, "run", target, "--http", "--port", str(port), *flags]) as process:
        try:
            until(lambda: is_listening(port) or process.poll() is not None)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()
    until(lambda: not is_listening(port))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Terminal:
    def __init__(self, *args):
        self._ours, theirs = pty.openpty()
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
        self.process = subprocess.Popen(
            [*MCPLOOM, *args], stdin=theirs, stdout=theirs, stderr=theirs, env=env
        )
        os.close(theirs)
        self._data = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    @property
    def screen(self):
        with suppress(OSError):
            while select.select([self._ours], [], [], 0)[0] and (chunk := os.read(self._ours, 65536)):
                self._data += chunk
        return self._data.decode(errors="replace")

    def expect(self, pattern):
        self._seen = until(lambda: re.compile(pattern).search(self.screen, self._seen)).end()

    def answer(self, pattern, text):
        self.expect(pattern)
        os.write(self._ours, text.encode())

    def status(self):
        until(lambda: self.screen and self.process.poll() is not None)
        return self.process.returncode
