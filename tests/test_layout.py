"""Imports run one way, and the public surface is the documented one."""

import ast
import subprocess
import sys

import pytest

import mcploom
import mcploom.auth
import mcploom.errors
from tests.support.needs import ROOT


def imported_by(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def packages(folder):
    return {name.partition(".")[0] for name in imported_by(folder)} - sys.stdlib_module_names


def test_the_bindings_need_pydantic_alone():
    assert "pydantic" in packages("generated")
    assert packages("generated") <= {"pydantic", "typing_extensions"}


def test_the_runtime_does_not_import_the_generator():
    assert "mcploom_protocol" in packages("runtime")
    assert "mcploom_codegen" not in packages("runtime")


@pytest.mark.parametrize(("side", "other"), [("server", "client"), ("server", "host")])
def test_the_server_does_not_import_the_client(side, other):
    assert not [
        name for name in imported_by(f"runtime/mcploom/{side}") if name.startswith(f"mcploom.{other}")
    ]


@pytest.mark.parametrize(
    "code", ["import mcploom", "import mcploom; mcploom.Server('a').tool(name='a')(lambda: 1)"]
)
def test_importing_loads_no_generator_http_auth_or_redis_code(code):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    heavy = {"mcploom_codegen", "mcploom.auth", "mcploom.server.http", "httpx", "uvicorn", "redis", "joserfc"}
    assert heavy.isdisjoint(loaded.split())


@pytest.mark.parametrize(
    "module", [mcploom, mcploom.auth, mcploom.errors], ids=lambda module: module.__name__
)
def test_every_public_name_exists_and_is_in_the_manual(module):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert all(getattr(module, name) for name in module.__all__)
    assert [name for name in module.__all__ if name not in manual] == []
