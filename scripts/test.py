"""Sets up .venv and runs the tests on every core. Arguments go to pytest."""

import sys

from environment import prepare, run

if __name__ == "__main__":
    prepare(for_tests=True)
    run("-m", "pytest", "--numprocesses=auto", "--dist=worksteal", *sys.argv[1:])
