"""Times `mcploom generate` against the plain `datamodel-codegen` command on each of the official schemas.

Usage: python benchmarks/generate.py [FOLDER with <revision>.json, by default ../shared/spec]
"""

import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from mcploom_protocol import REVISIONS

ROUNDS = 5
TOOLS = Path(sysconfig.get_path("scripts"))


def seconds(commands):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        for command in commands:
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared" / "spec"
    schemas = [folder.resolve() / f"{name}.json" for name in REVISIONS]
    if missing := [path for path in schemas if not path.exists()]:
        sys.exit(f"{missing[0]} is missing\n{__doc__}")
    generate = [TOOLS / "mcploom", "generate", "--out", "."]
    plain = [TOOLS / "datamodel-codegen", "--input-file-type", "jsonschema", "--output", "out.py", "--input"]
    contenders = {
        "datamodel-codegen, once per revision": [[*plain, path] for path in schemas],
        "mcploom generate": [generate],
        "mcploom schema add per revision, then generate": [
            *([TOOLS / "mcploom", "schema", "add", path] for path in schemas),
            generate,
        ],
    }
    # The contenders take turns, so that a busy moment costs them all alike.
    rounds = [[seconds(commands) for commands in contenders.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(contenders, medians, strict=True):
        print(f"{name:48} {median:6.2f} s  {median / medians[0]:5.2f}x")


if __name__ == "__main__":
    main()
