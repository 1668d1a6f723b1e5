"""Importing a user's server from a file or a module."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mcploom_codegen.errors import InputError

if TYPE_CHECKING:
    from mcploom.server import Server

_USUAL_NAMES = ("server", "mcp", "app")


@dataclass(frozen=True)
class PythonTarget:
    source: Path | str
    """An absolute path, or the name of a module."""
    name: str | None

    def __str__(self) -> str:
        return f"{self.source}:{self.name}" if self.name else str(self.source)

    def command(self) -> list[str]:
        """The command line that serves it. With -P, no file in the current folder can shadow a library."""
        return [sys.executable, "-P", "-m", "mcploom_codegen", "run", str(self)]

    def root(self) -> Path:
        """The folder that its imports start from."""
        if isinstance(self.source, str):
            return Path.cwd()
        return next(folder for folder in self.source.parents if not (folder / "__init__.py").exists())

    def load(self) -> "Server[Any]":
        """Imports it. What it prints meanwhile goes to stderr, and it cannot read stdin."""
        from mcploom.server import Server

        sys.path.insert(0, str(self.root()))
        try:
            with _streams_guarded(), _as_a_library(Server, str(self.source)):
                return self._pick(self._import(), Server)
        except InputError as error:
            raise InputError(f"cannot load {self}: {error}") from None
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot load {self}:\n{_users_traceback(error)}") from error

    def _import(self) -> ModuleType:
        if isinstance(self.source, str):
            return importlib.import_module(self.source)
        if self.root() != self.source.parent:
            parts = self.source.relative_to(self.root()).with_suffix("").parts
            return importlib.import_module(".".join(parts).removesuffix(".__init__"))
        # The name lets its own modules import it back, unless it would replace a library.
        stem = self.source.stem
        is_free = stem.isidentifier() and stem not in sys.modules and stem not in sys.stdlib_module_names
        name = stem if is_free else "__mcploom_target__"
        spec = importlib.util.spec_from_file_location(name, self.source)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def _pick(self, module: ModuleType, kind: "type[Server[Any]]") -> "Server[Any]":
        servers = {name: value for name, value in vars(module).items() if isinstance(value, kind)}
        if self.name is None:
            if len(set(map(id, servers.values()))) == 1:
                return servers.popitem()[1]
            if usual := [servers[name] for name in _USUAL_NAMES if name in servers]:
                return usual[0]
            if servers:
                raise InputError(f"it has several servers; add one of :{', :'.join(servers)}")
            raise InputError(
                "it defines no mcploom Server. Add :NAME for a function that makes one, "
                "or give a server on another library as `-- command args`"
            )
        try:
            found = attrgetter(self.name)(module)
        except AttributeError:
            raise InputError(
                f"it has no {self.name!r}. Its servers: {', '.join(servers) or 'none'}"
            ) from None
        if not isinstance(found, kind) and callable(found):
            found = found()
        if not isinstance(found, kind):
            raise InputError(f"{self.name!r} gives a {type(found).__name__}, not an mcploom Server")
        return found


@contextmanager
def _streams_guarded() -> Iterator[None]:
    """Works on the descriptors, which extensions and child processes use too."""
    sys.stdout.flush()
    stdin, stdout = os.dup(0), os.dup(1)
    try:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        yield
    finally:
        sys.stdout.flush()
        for saved, descriptor in ((stdin, 0), (stdout, 1)):
            os.dup2(saved, descriptor)
            os.close(saved)


@contextmanager
def _as_a_library(kind: "type[Server[Any]]", script: str) -> Iterator[None]:
    """A script with no `__main__` guard must neither read our arguments nor start to serve."""
    run, argv = kind.run, sys.argv
    sys.argv = [script]
    kind.run = lambda *args, **options: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        sys.argv = argv
        kind.run = run  # type: ignore[method-assign]


def _users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    ours = (__file__, importlib.__file__, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format()).rstrip()
