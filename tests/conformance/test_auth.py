"""The official suite's `auth/` scenarios: those of both requirement sets, extensions included."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs

REQUIREMENTS = needs.peer("npm", "node_modules", "@modelcontextprotocol", "conformance", "requirements")
REQUIRED = [
    (path.stem, scenario)
    for path in sorted(REQUIREMENTS.glob("*.yaml"))
    for scenario in re.findall(r"^ *- (?:scenario: )?(auth/\S+)", path.read_text(), re.MULTILINE)
]
OLDER = [
    ("2025-03-26", f"auth/2025-03-26-oauth-{name}") for name in ("metadata-backcompat", "endpoint-fallback")
]


def test_every_required_scenario_is_run():
    assert len(REQUIRED) == 51


@pytest.mark.parametrize(("revision", "scenario"), REQUIRED + OLDER)
def test_scenario(revision, scenario, tmp_path):
    client = shlex.join([sys.executable, str(Path(__file__).with_name("client.py"))])
    options = ["--scenario", scenario, "--spec-version", revision, "--force", "--timeout", "120000"]
    suite = subprocess.run(
        [*needs.node_command("conformance"), "client", "--command", client, "-o", tmp_path, *options],
        capture_output=True,
        text=True,
    )
    (results,) = tmp_path.rglob("checks.json")
    statuses = {check["status"] for check in json.loads(results.read_text())}
    assert (suite.returncode, statuses - {"INFO"}) == (0, {"SUCCESS"}), suite.stderr
    # Where a scenario lets the client give up, a crash must not pass for a refusal.
    if failure := results.with_name("stderr.txt").read_text().strip():
        assert re.search(r"AuthError|HTTP 403", failure.splitlines()[-1]), failure
