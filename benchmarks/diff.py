"""Times `mcploom diff`: python benchmarks/diff.py OLD.json NEW.json, with two contracts of one server."""

import os
import subprocess
import sys
import time
from dataclasses import replace

from mcploom_codegen.contracts import Contract
from mcploom_codegen.diff import compare, render

REVISIONS = ("2025-11-25", "2026-07-28")


def command_seconds(*args: str) -> float:
    """CPU time, start-up included."""
    before = os.times()
    subprocess.run([sys.executable, "-m", "mcploom_codegen", "diff", *args], check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def repeated(contract: Contract, times: int) -> Contract:
    tools = [{**tool, "name": f"{tool['name']}_{copy}"} for copy in range(times) for tool in contract.tools]
    return replace(contract, tools=tools)


def comparison_seconds(old: Contract, new: Contract) -> float:
    start = time.process_time()
    render(compare(old, new))
    return time.process_time() - start


def main(old: str, new: str) -> None:
    for args in ((old, new), (old, new, "--code"), REVISIONS, (*REVISIONS, "--code")):
        print(f"{min(command_seconds(*args) for _ in range(3)):6.2f} s  mcploom diff {' '.join(args)}")
    for times in (1, 10, 100):
        before, after = (repeated(Contract.read(path), times) for path in (old, new))
        seconds = min(comparison_seconds(before, after) for _ in range(3))
        print(f"{seconds:6.3f} s  compare and render, {len(before.tools)} tools against {len(after.tools)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
