"""The default store: one SQLite file, which the processes of one machine can share."""

import secrets
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

import filelock
import platformdirs

_TABLES = """
    CREATE TABLE IF NOT EXISTS tasks (
        server TEXT, id TEXT, record BLOB, expires REAL, is_over INTEGER, PRIMARY KEY (server, id)
    );
    CREATE INDEX IF NOT EXISTS tasks_by_expiry ON tasks (expires);
    CREATE TABLE IF NOT EXISTS commands (worker TEXT, command BLOB);
"""


class SQLiteStore:
    """A process is alive while it holds its lock file, which the system frees however the process ends."""

    def __init__(self, server: str, path: Path | None) -> None:
        path = path or platformdirs.user_state_path("mcploom") / "tasks.sqlite3"
        self.worker = secrets.token_hex(8)
        self._server = server
        self._locks = path.with_name(f"{path.name}.workers")
        self._locks.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._alive = filelock.FileLock(self._locks / self.worker, thread_local=False)
        self._alive.acquire()
        self._turn = threading.Lock()
        # SQLite does not wait for another process while it sets a new file up.
        with filelock.FileLock(self._locks / "setup"):
            # Results may be secret. SQLite gives its side files the same mode.
            if not path.exists():
                path.touch(mode=0o600)
            self._db = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
            self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {_TABLES}")

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._turn:
            return [row[0] for row in self._db.execute(statement, values)]

    def save(self, id: str, data: bytes, expires: float, is_over: bool) -> bool:
        self._run("DELETE FROM tasks WHERE expires < ?", time.time())
        statement = """
            INSERT INTO tasks VALUES (?, ?, ?, ?, ?) ON CONFLICT (server, id)
            DO UPDATE SET record = excluded.record, is_over = excluded.is_over WHERE NOT is_over
        """
        with self._turn:
            return self._db.execute(statement, (self._server, id, data, expires, is_over)).rowcount > 0

    def load(self, id: str) -> bytes | None:
        return next(
            iter(self._run("SELECT record FROM tasks WHERE server = ? AND id = ?", self._server, id)), None
        )

    def is_alive(self, worker: str) -> bool:
        try:
            filelock.FileLock(self._locks / worker).acquire(blocking=False).lock.release()
        except filelock.Timeout:
            return True
        self._forget(worker)
        return False

    def _forget(self, worker: str) -> None:
        self._run("DELETE FROM commands WHERE worker = ?", worker)
        (self._locks / worker).unlink(missing_ok=True)

    def post(self, worker: str, command: bytes) -> None:
        self._run("INSERT INTO commands VALUES (?, ?)", worker, command)

    def collect(self) -> list[bytes]:
        commands = []
        for row in self._run("SELECT rowid FROM commands WHERE worker = ? ORDER BY rowid", self.worker):
            commands += self._run("SELECT command FROM commands WHERE rowid = ?", row)
            self._run("DELETE FROM commands WHERE rowid = ?", row)
        return commands

    def close(self) -> None:
        self._alive.release()
        self._forget(self.worker)
        with self._turn:
            self._db.close()
