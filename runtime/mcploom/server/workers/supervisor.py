"""Keeps several forked workers running on one listening socket."""

import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from mcploom.concurrency import logger

_RESTART_PAUSE = 0.5
_STOP_TIMEOUT = 60


def supervise(work: Callable[[Callable[[], None]], None], count: int) -> None:
    """`work` calls its argument once it serves. If a worker ends before any has, so does the server."""
    processes = multiprocessing.get_context("fork")
    has_served = processes.Event()
    workers: list[BaseProcess] = []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while True:
            while len(workers) < count:
                workers.append(processes.Process(target=work, args=[has_served.set]))
                workers[-1].start()
            wait([each.sentinel for each in workers])
            time.sleep(_RESTART_PAUSE)
            if not has_served.is_set():
                raise SystemExit(1)
            for ended in [each for each in workers if not each.is_alive()]:
                logger.warning("Worker %s ended with status %s, and is replaced", ended.pid, ended.exitcode)
                workers.remove(ended)
    except KeyboardInterrupt:
        pass
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(_STOP_TIMEOUT)
            worker.kill()
