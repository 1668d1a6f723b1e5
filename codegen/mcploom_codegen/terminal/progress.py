"""A call's progress on stderr: a bar at a terminal, and otherwise a line a second."""

import math
import sys
import time
from typing import TYPE_CHECKING

from mcploom_codegen.terminal.text import echo, one_line

if TYPE_CHECKING:
    from rich.progress import Progress

    from mcploom.types import ProgressNotificationParams


class ProgressDisplay:
    def __init__(self) -> None:
        self.paused = False
        """Set while the user is being asked something."""
        self._bar: Progress | None = None
        self._last_line = -math.inf

    def update(self, report: "ProgressNotificationParams") -> None:
        if self.paused:
            return
        message = one_line(report.message or "")
        if sys.stderr.isatty():
            bar = self._bar = self._bar or _start_bar()
            bar.update(bar.task_ids[0], completed=report.progress, total=report.total, description=message)
        elif time.monotonic() - self._last_line >= 1 or report.progress == report.total:
            self._last_line = time.monotonic()
            total = "" if report.total is None else f"/{report.total:.12g}"
            echo(f"[{report.progress:.12g}{total}] {message}".rstrip(), err=True)

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def _start_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    message = TextColumn("{task.description}", markup=False)
    bar = Progress(
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        message,
        console=Console(stderr=True),
        transient=True,
    )
    bar.add_task("", total=None)
    bar.start()
    return bar
