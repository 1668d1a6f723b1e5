"""New projects as a user gets them: from an installed mcploom, run with uv."""

import os
import shutil
import subprocess
import sys
import tomllib

import mcp
import pytest
from uv import find_uv_bin

from tests.scaffold.support import save, tool
from tests.support.needs import ROOT, program

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(900)]

SOURCES = ("pyproject.toml", "README.md", "runtime", "generated", "codegen", "schema", "templates")


def run(*command, cwd, **env):
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")
    }
    done = subprocess.run(command, cwd=cwd, env=inherited | env, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def requirement(origin, folder):
    source = folder / "a copy"
    source.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, source)
    if origin == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=source)
        return f"mcploom @ {next(source.glob('dist/*.whl')).as_uri()}"
    git = [
        program("git"),
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*git, *arguments, cwd=source)
    return f"mcploom @ git+{source.as_uri()}@{run(*git, 'rev-parse', 'HEAD', cwd=source).strip()}"


@pytest.mark.parametrize("origin", ["wheel", "git"])
async def test_each_template_passes_its_checks_and_serves_the_official_client(tmp_path, origin):
    uv, needed, environment = find_uv_bin(), requirement(origin, tmp_path), tmp_path / "environment"
    # The projects take turns in one environment, with one cache of bytecode and one for mypy.
    shared = {
        "UV_PROJECT_ENVIRONMENT": str(environment),
        "UV_PYTHON": sys.executable,
        "MYPY_CACHE_DIR": str(tmp_path / "mypy"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    run(uv, "venv", environment, cwd=tmp_path, **shared)
    run(uv, "pip", "install", "--python", environment, needed, cwd=tmp_path)
    contract = save(tmp_path / "tools.json", tools=[tool("add_note")])
    projects = {
        "my-server": [],
        "class": ["--template", "skeleton"],
        "2fa": ["--template", "http"],
        "first": ["--template", "http", "--from", contract],
    }
    for name, options in projects.items():
        project = tmp_path / name
        run(environment / "bin/mcploom", "new", project, *options, cwd=tmp_path, **shared)
        assert needed in tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
        for check in (["pytest"], ["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]):
            run(uv, "run", *check, cwd=project, **shared)
        async with mcp.Client(mcp.StdioServerParameters(command=str(environment / "bin" / name))) as client:
            result = await client.call_tool(
                "add_note", {} if name == "first" else {"title": "A", "text": "B"}
            )
        if name == "first":
            assert result.is_error and "not implemented yet" in result.content[0].text
        else:
            assert result.structured_content == {"id": 1, "title": "A", "text": "B"}
