"""Installs the peers into .peers/bench, and measures them beside this checkout. See --help."""

import compileall
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT, HOME = HERE.parent, HERE.parent / ".peers" / "bench"
PYTHON_PEERS = ["mcp==2.4.1", "fastmcp==4.2.12", "matplotlib"]
NODE_PEERS = ["@modelcontextprotocol/server@2.6", "@modelcontextprotocol/node@2", "zod@4"]

if __name__ == "__main__":
    python = HOME / "python" / "bin" / "python"
    if not python.exists():
        venv.create(HOME / "python", with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--editable", ROOT, *PYTHON_PEERS], check=True)
    # The tests' own Node, if it is there. Any of version 20 or later will do.
    os.environ["PATH"] = os.pathsep.join([str(ROOT / ".peers" / "node" / "bin"), os.environ["PATH"]])
    if shutil.which("npm") is None:
        sys.exit("The TypeScript SDK needs Node: install it, or run scripts/install_peers.sh")
    subprocess.run(["npm", "install", "--silent", "--prefix", HOME, *NODE_PEERS], check=True)
    shutil.copy(HERE / "servers" / "typescript_server.mjs", HOME)
    # Pip has compiled the peers, as it would an installed mcploom.
    for folder in ("runtime", "generated", "codegen"):
        compileall.compile_dir(ROOT / folder, quiet=1)
    sys.exit(subprocess.call([python, HERE / "report.py", *sys.argv[1:]]))
