"""For `Server.run`, which owns the process: an event loop that handlers can neither end nor hold up."""

import asyncio
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Coroutine
from typing import Any

_EXIT_DELAY = 1
_LARGE_BLOCK = 30 * 1024 * 1024


def run_to_the_end(main: Coroutine[Any, Any, None]) -> None:
    # Freeing one large block teaches glibc to keep memory. Otherwise each large message faults its pages in
    # anew, which doubles its cost. The block's own pages are never touched.
    bytes(_LARGE_BLOCK)
    loop = _new_loop()
    task = loop.create_task(main)
    try:
        while not task.done():
            try:
                loop.run_until_complete(task)
            except SystemExit as error:
                # Asyncio lets a `sys.exit` in any task out of the loop. Whoever awaits that task gets it too.
                frames = traceback.walk_tb(error.__traceback__)
                if task.done() or not any(each.f_code.co_flags & inspect.CO_COROUTINE for each, _ in frames):
                    raise
        task.result()
    finally:
        if task.done() and not task.cancelled():
            task.exception()
        for straggler in (stragglers := asyncio.all_tasks(loop)):
            straggler.cancel()
        if stragglers:
            loop.run_until_complete(asyncio.wait(stragglers, timeout=_EXIT_DELAY))
        loop.close()
        # Unlike `atexit`, this comes before Python waits for other threads.
        threading._register_atexit(_exit_despite_threads)  # type: ignore[attr-defined]


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _exit_despite_threads() -> None:
    def others() -> list[threading.Thread]:
        return [
            each for each in threading.enumerate() if not each.daemon and each is not threading.main_thread()
        ]

    def give_up() -> None:
        if others():
            sys.stderr.flush()
            os._exit(0)

    if others():
        timer = threading.Timer(_EXIT_DELAY, give_up)
        timer.daemon = True
        timer.start()
