"""Starting a server's process, and ending it together with all that it started."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

import anyio
from anyio.abc import Process

from mcploom.errors import DefinitionError, TransportError

if TYPE_CHECKING:
    import psutil

if sys.platform == "win32":
    _INHERITED = "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT PROCESSOR_ARCHITECTURE"
    _INHERITED += " PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE"
else:
    _INHERITED = "HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER"

_TERMINATE_GRACE = 1.0


@dataclass(frozen=True)
class Stdio:
    """A server that runs as a child process. No shell reads the command or its arguments."""

    command: str | os.PathLike[str]
    args: Sequence[str | os.PathLike[str]] = ()
    _: KW_ONLY
    env: Mapping[str, str] | None = field(default=None, repr=False)
    """Added to a small base (`PATH`, `HOME`, the locale). The rest of our environment stays with us."""
    cwd: str | os.PathLike[str] | None = None
    on_stderr: Callable[[str], object] | None = None
    """Takes each line of the server's stderr, which otherwise goes to the `mcploom.client.stderr` logger."""

    def __post_init__(self) -> None:
        if isinstance(self.args, str):
            raise DefinitionError(f"Stdio takes its arguments as a list, such as {self.args.split()!r}")


async def start(spec: Stdio, stdin: int, stdout: int, stderr: int) -> Process:
    env = {name: os.environ[name] for name in _INHERITED.split() if name in os.environ}
    env.update(spec.env or {})
    command = os.fspath(spec.command)
    if not os.path.dirname(command):
        command = shutil.which(command, path=env.get("PATH")) or shutil.which(command) or command
    try:
        return await anyio.open_process(
            [command, *spec.args],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=env,
            cwd=spec.cwd,
            start_new_session=True,
        )
    except (OSError, ValueError, TypeError) as error:
        raise TransportError(f"Cannot start {os.fspath(spec.command)!r}: {error}") from error


class Family:
    """A process, its process group, and the descendants that it has now, which may have left the group."""

    def __init__(self, process: Process) -> None:
        import psutil

        self._process = process
        self._members: list[psutil.Process] = []
        if process.returncode is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                self._members = [parent, *parent.children(recursive=True)]

    async def end(self, grace: float) -> None:
        """Gives the process `grace` seconds to leave, then asks whoever is left, then insists."""
        try:
            with anyio.move_on_after(grace):
                await self._process.wait()
            self._signal(signal.SIGTERM)
            await self._wait()
        finally:
            self._signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        await self._wait()

    async def _wait(self) -> None:
        with anyio.move_on_after(_TERMINATE_GRACE):
            await self._process.wait()
            while any(map(_is_running, self._members)):
                await anyio.sleep(0.01)

    def _signal(self, number: int) -> None:
        import psutil

        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, number)
        for member in self._members:
            with suppress(psutil.Error):
                member.send_signal(number)


def _is_running(member: "psutil.Process") -> bool:
    import psutil

    try:
        return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
