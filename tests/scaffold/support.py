"""Running the commands, and importing and checking what they write."""

import importlib
import importlib.util
import itertools
import json
import os
import subprocess
import sys

from click.testing import CliRunner

from mcploom_codegen.cli import main
from tests.support.needs import ROOT, peer

_numbers = itertools.count()


def mcploom(*arguments, status=0):
    result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def tool(name, properties=None, required=(), returns=None, **more):
    schema = {"type": "object", "properties": properties or {}, "required": list(required)}
    return {
        "name": name,
        "inputSchema": schema,
        **({} if returns is None else {"outputSchema": returns}),
        **more,
    }


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def save(path, **contract):
    path.write_text(json.dumps(contract))
    return path


def load(path):
    """A module or a package, under a name that no other test uses."""
    name = f"scaffolded_{next(_numbers)}"
    spec = importlib.util.spec_from_file_location(name, path / "__init__.py" if path.is_dir() else path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def project_module(project, name):
    [package] = (project / "src").iterdir()
    return importlib.import_module(f"{load(package).__name__}.{name}")


def python(*arguments, cwd, **env):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)


def mypy(*paths, cwd):
    """The errors of strict mypy. One cache serves all tests, and outlives them."""
    cache = ROOT / ".mypy_cache" / f"scaffold-{os.environ.get('PYTEST_XDIST_WORKER', 'main')}"
    run = python(
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "--config-file=",
        f"--cache-dir={cache}",
        *paths,
        cwd=cwd,
    )
    assert run.returncode in (0, 1), run.stdout + run.stderr
    return [line for line in run.stdout.splitlines() if ": error: " in line]


def pyright(*paths, cwd):
    run = python(
        "pyright",
        "--outputjson",
        f"--pythonpath={sys.executable}",
        *paths,
        cwd=cwd,
        PYRIGHT_PYTHON_IGNORE_WARNINGS="1",
        PATH=f"{peer('node', 'bin')}{os.pathsep}{os.environ['PATH']}",
    )
    found = json.loads(run.stdout)["generalDiagnostics"]
    return [
        f"{os.path.relpath(each['file'], cwd)}:{each['range']['start']['line'] + 1}: error: {each['message']}"
        for each in found
        if each["severity"] == "error"
    ]


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
