"""Makes the checkout's .venv for the other scripts, with nothing but the standard library."""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

# Before any annotation that an older Python cannot evaluate.
if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"mcploom needs Python 3.11 or later, and this is {sys.version.split()[0]}")

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments: str | Path, **variables: str) -> None:
    """Runs the environment's Python, and exits as it did if it failed."""
    # Ctrl-C reaches the child too, which needs time to stop its own children and to report.
    signal.signal(signal.SIGINT, lambda *_: None)
    status = subprocess.call([PYTHON, *arguments], cwd=ROOT, env=os.environ | variables)
    if status:
        sys.exit(status)


def prepare(*, for_tests: bool) -> None:
    """Installs mcploom, and again only when its dependencies change, so that later runs work offline."""
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamps = [VENV / "installed-dev", *([] if for_tests else [VENV / "installed"])]
    if not PYTHON.exists() or not any(stamp.exists() and stamp.read_text() == wanted for stamp in stamps):
        print(f"Installing mcploom into {VENV}. This happens once, and can take a minute or two.", flush=True)
        if not PYTHON.exists():
            # What is left of an environment whose Python was removed cannot be mended in place.
            venv.create(VENV, clear=True, symlinks=os.name != "nt")
        if subprocess.call([PYTHON, "-m", "ensurepip"], stdout=subprocess.DEVNULL):
            sys.exit("This Python cannot set up pip. On Debian or Ubuntu, install python3-venv.")
        run("-m", "pip", "install", "--quiet", "--editable", ".[dev]" if for_tests else ".")
        stamps[-1].write_text(wanted)
    # An editable install compiles nothing, and the tests start many processes.
    run("-m", "compileall", "-q", "runtime", "generated", "codegen")
