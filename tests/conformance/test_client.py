"""The official suite's client scenarios outside `auth/`, under both requirement sets."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs

REQUIREMENTS = needs.peer("npm", "node_modules", "@modelcontextprotocol", "conformance", "requirements")


def scenarios(text):
    scored = re.findall(r"- (\S+)", re.search(r"(?m)^client:\n((?: +.*\n)+)", text)[1])
    unscored = re.findall(r"- scenario: (\S+)\n +leg: client", text)
    return [name for name in scored + unscored if not name.startswith("auth/")]


REQUIRED = [
    (path.stem, name) for path in sorted(REQUIREMENTS.glob("*.yaml")) for name in scenarios(path.read_text())
]


def test_every_required_scenario_is_run():
    assert len(REQUIRED) == 13


@pytest.mark.parametrize(("revision", "scenario"), REQUIRED)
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
    assert (suite.returncode, statuses - {"INFO", "SKIPPED"}) == (0, {"SUCCESS"}), suite.stderr
    assert "Traceback" not in results.with_name("stderr.txt").read_text()
