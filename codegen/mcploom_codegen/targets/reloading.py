"""`mcploom run --reload`: a server in a child process, started again whenever its source changes."""

import importlib.util
import json
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import click
import watchfiles

from mcploom import jsonrpc
from mcploom.errors import InternalError
from mcploom.jsonrpc import RequestId, Wire
from mcploom.limits import Limits
from mcploom.protocol import LIST_CHANGES, SUBSCRIPTION_KEY

_GRACE = 5
_LISTEN = "subscriptions/listen"
# What a client says once, and expects a server to remember.
_STANDING = ("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe", _LISTEN)


class Runner:
    """Runs a server that has a port of its own."""

    def __init__(self, command: Sequence[str]) -> None:
        self.finished = threading.Event()
        self._command = command
        self._child: subprocess.Popen[bytes] | None = None

    def serve(self, folders: Sequence[Path]) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        changes = watchfiles.watch(
            *folders,
            watch_filter=watchfiles.PythonFilter(),
            stop_event=self.finished,
            ignore_permission_denied=True,
        )
        try:
            self._start()
            for batch in changes:
                paths = sorted({path for _, path in batch})
                click.echo(f"{paths[0]} changed: restarting", err=True)
                for path in paths:
                    # Python tells stale bytecode by whole seconds, and would miss a quick second edit.
                    with suppress(OSError):
                        Path(importlib.util.cache_from_source(path)).unlink()
                self._restart()
        except KeyboardInterrupt:
            pass
        finally:
            self._stop()

    def _restart(self) -> None:
        self._stop()
        self._start()

    def _start(self) -> None:
        self._child = subprocess.Popen(self._command)

    def _ask_to_stop(self, child: subprocess.Popen[bytes]) -> None:
        child.terminate()

    def _stop(self) -> None:
        if self._child:
            self._ask_to_stop(self._child)
            try:
                self._child.wait(_GRACE)
            except subprocess.TimeoutExpired:
                self._child.kill()
                self._child.wait()


class StdioRunner(Runner):
    """Stands between a client and the child, so that the client's connection outlives each child.

    A new child is told what the old one had been, and the client is told that the lists have changed.
    """

    def __init__(self, command: Sequence[str]) -> None:
        super().__init__(command)
        self._standing: dict[object, Wire] = {}
        self._unanswered: set[RequestId] = set()
        self._acknowledged: set[RequestId] = set()
        self._alive = False
        self._answers: threading.Thread | None = None
        self._to_child = threading.Lock()
        """Held while writing to the child or replacing it."""
        self._to_client = threading.Lock()
        """Held while writing to the client or touching the tables above."""

    def _restart(self) -> None:
        with self._to_child:
            super()._restart()

    def _start(self) -> None:
        is_first = self._child is None
        self._child = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._alive = True
        self._answers = threading.Thread(target=self._relay_answers, args=[self._child.stdout], daemon=True)
        self._answers.start()
        with self._to_client:
            standing = list(self._standing.values())
        for message in standing:
            self._tell_child(jsonrpc.dump(message) + b"\n")
        if is_first:
            threading.Thread(target=self._relay_requests, daemon=True).start()

    def _ask_to_stop(self, child: subprocess.Popen[bytes]) -> None:
        # From a thread, as it waits for a write that a stuck child may never take.
        threading.Thread(target=_close, args=[child.stdin], daemon=True).start()

    def _stop(self) -> None:
        super()._stop()
        if self._answers:
            self._answers.join(_GRACE)

    def _relay_requests(self) -> None:
        for line, message in _messages(open(0, "rb", closefd=False)):  # noqa: SIM115
            with self._to_child:
                with self._to_client:
                    self._remember(message)
                    if not self._alive:
                        self._fail_unanswered()
                self._tell_child(line)
        self.finished.set()

    def _remember(self, message: Wire) -> None:
        method, id = message.get("method"), jsonrpc.id_of(message)
        params = message["params"] if isinstance(message.get("params"), dict) else {}
        if method == _LISTEN:
            self._standing[id] = message
            return
        if method and id is not None:
            self._unanswered.add(id)
        if method in _STANDING:
            self._standing[method, str(params.get("uri"))] = message
        elif method == "resources/unsubscribe":
            self._standing.pop(("resources/subscribe", str(params.get("uri"))), None)
        elif method == "notifications/cancelled" and jsonrpc.is_id(cancelled := params.get("requestId")):
            self._standing.pop(cancelled, None)
            self._unanswered.discard(cancelled)
            self._acknowledged.discard(cancelled)

    def _tell_child(self, line: bytes) -> None:
        assert self._child and self._child.stdin
        with suppress(OSError, ValueError):
            self._child.stdin.write(line)
            self._child.stdin.flush()

    def _relay_answers(self, output: IO[bytes]) -> None:
        for line, message in _messages(output):
            with self._to_client:
                self._pass_on(line, message)
        with self._to_client:
            self._alive = False
            self._fail_unanswered()

    def _pass_on(self, line: bytes, message: Wire) -> None:
        id = jsonrpc.id_of(message)
        if message.get("method") == "notifications/subscriptions/acknowledged":
            params = message["params"]
            if params["_meta"][SUBSCRIPTION_KEY] in self._acknowledged:
                for method, key in LIST_CHANGES.items():
                    if params["notifications"].get(key):
                        self._say(jsonrpc.request(None, method, {"_meta": params["_meta"]}))
                return
            self._acknowledged.add(params["_meta"][SUBSCRIPTION_KEY])
        elif "method" not in message and id is not None:
            if id in self._standing and "error" in message:
                del self._standing[id]
            elif id not in self._unanswered:
                # The end of a subscription that the next child takes over, or a handshake's second answer.
                offers = message.get("result", {}).get("capabilities", {})
                for method in LIST_CHANGES:
                    if method.split("/")[1] in offers:
                        self._say(jsonrpc.request(None, method, None))
                return
            self._unanswered.discard(id)
        self._write(line)

    def _fail_unanswered(self) -> None:
        error = InternalError("The server stopped. It starts again when its source changes; see its stderr.")
        while self._unanswered:
            self._say(jsonrpc.error_response(self._unanswered.pop(), error))

    def _say(self, message: Wire) -> None:
        self._write(jsonrpc.dump(message) + b"\n")

    def _write(self, line: bytes) -> None:
        try:
            with open(1, "wb", closefd=False) as stdout:
                stdout.write(line)
        except OSError:
            self.finished.set()


def _messages(stream: IO[bytes]) -> Iterator[tuple[bytes, Wire]]:
    """Each line, with its message if it holds one. Judging the rest is left to the other end."""
    limit = Limits().max_message_size
    with stream:
        while line := stream.readline(limit):
            message: Any = None
            with suppress(ValueError, RecursionError):
                message = json.loads(line)
            yield line, message if isinstance(message, dict) else {}


def _close(stream: IO[bytes]) -> None:
    with suppress(OSError):
        stream.close()
