"""One command's dealings with a live server: its logs, questions, progress and failure."""

import io
import logging
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
import click

from mcploom import types
from mcploom.client import Client
from mcploom.errors import MCPError, ProtocolError, ServerExitedError, URLElicitationRequiredError
from mcploom.jsonrpc import Wire
from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import connect
from mcploom_codegen.terminal.progress import ProgressDisplay
from mcploom_codegen.terminal.text import as_json, echo, one_line, printable

T = TypeVar("T")

_STDERR_LINES = 40


class Session:
    """`options` are those of `targets.connect`."""

    def __init__(self, target: str, *, verbose: bool, **options: Any) -> None:
        self.progress = ProgressDisplay()
        self._target = target
        self._verbose = verbose
        self._options = options
        self._server = "The server"
        self._stderr: deque[str] = deque(maxlen=_STDERR_LINES)
        self._asking = anyio.Lock()

    def run(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """Connects, does the work and closes. A failure ends the command with status 1."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        warnings = logging.StreamHandler()
        warnings.setFormatter(_PrintableFormatter("Warning: %(message)s"))
        logging.getLogger("mcploom").addHandler(warnings)
        try:
            return anyio.run(self._run, work)
        except InputError as error:
            raise InputError(printable(str(error))) from None
        except MCPError as error:
            if not isinstance(error, ServerExitedError):  # That one tells of stderr itself.
                self.show_stderr()
            code = f" (code {error.code})" if isinstance(error, ProtocolError) else ""
            pages = f"\n{as_json(error.data)}" if isinstance(error, URLElicitationRequiredError) else ""
            raise click.ClickException(printable(f"{error}{code}{pages}")) from None
        finally:
            logging.getLogger("mcploom").removeHandler(warnings)

    async def _run(self, work: Callable[[Client], Awaitable[T]]) -> T:
        async with connect(
            self._target,
            on_stderr=self._on_stderr,
            on_elicit=self._on_elicit,
            on_log=self._on_log,
            log_level="debug" if self._verbose else "warning",
            **self._options,
        ) as client:
            self._server = one_line(client.server_info.name) if client.server_info else self._server
            try:
                return await work(client)
            finally:
                self.progress.clear()

    def show_stderr(self) -> None:
        """After a failure: a server tells its peer little of a crash, and its log the rest."""
        if self._stderr:
            echo("\n  ".join(["The end of the server's stderr:", *self._stderr]), err=True)

    def _on_stderr(self, line: str) -> None:
        if self._verbose:
            self._say(line)
        else:
            self._stderr.append(line)

    def _on_log(self, log: types.LoggingMessageNotificationParams) -> None:
        self._say(f"[{log.level}] {log.data if isinstance(log.data, str) else as_json(log.data)}")

    def _say(self, text: str) -> None:
        self.progress.clear()
        echo(text, err=True)

    async def _on_elicit(self, question: types.ElicitRequestParams) -> Wire:
        from mcploom_codegen.terminal.forms import ask

        async with self._asking:
            self.progress.clear()
            self.progress.paused = True
            try:
                return await ask(self._server, question.to_wire())
            finally:
                self.progress.paused = False


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
