"""What a test needs from outside Python. A missing thing skips the test, or fails it under CI=true."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / ".peers"


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def shared(*parts):
    """A path under ../shared."""
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        missing(f"needs ../shared/{'/'.join(parts)}")
    return path


def peer(*parts):
    """A path under .peers, which scripts/install_peers.sh fills."""
    path = PEERS.joinpath(*parts)
    if not path.exists():
        missing(f"needs .peers/{'/'.join(parts)}: run scripts/install_peers.sh")
    return path


def node_command(name):
    """The command line that runs an npm peer's executable on the peers' Node."""
    return [str(peer("node", "bin", "node")), str(peer("npm", "node_modules", ".bin", name))]


def program(name):
    """A system program, such as redis-server, nginx or chromium."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or missing(f"needs {name} on PATH")
