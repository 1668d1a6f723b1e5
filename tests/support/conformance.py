"""Runs the official conformance suite's server scenarios against a URL."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support import needs

REQUIREMENT_SETS = {"2025-11-25": 33, "2026-07-28": 50}
"""How many server scenarios each has, scored or not."""
# The suite itself skips this one, whatever the server does.
_UNWRITTEN = "tasks-status-notifications"


def run_server_scenarios(url, revision):
    """Each scenario's checks, by its name."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--url", url, "--requirements", revision, "--timeout", "120000", "-o", folder]
        suite = subprocess.run(
            [*needs.node_command("conformance"), "server", *options], capture_output=True, text=True
        )
        files = list(Path(folder).glob("*/checks.json"))
        assert files, suite.stdout + suite.stderr
        return {
            re.fullmatch(r"server-(.*)-\d{4}-.*", each.parent.name)[1]: json.loads(each.read_text())
            for each in files
        }


def assert_conforms(url, revision):
    """The suite's exit status ignores warnings and unscored scenarios. This does not."""
    results = run_server_scenarios(url, revision)
    assert len(results) == REQUIREMENT_SETS[revision], sorted(results)
    faults = []
    for name, checks in results.items():
        judged = [check for check in checks if check["status"] != "INFO"]
        allowed = ("SUCCESS", "SKIPPED") if name == _UNWRITTEN else ("SUCCESS",)
        faults += [] if judged else [f"{name} checked nothing"]
        faults += [
            f"{name}: {check['id']}: {check['status']}: {check.get('errorMessage')}"
            for check in judged
            if check["status"] not in allowed
        ]
    assert not faults, "\n".join(faults)
