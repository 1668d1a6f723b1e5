"""The official suite's server scenarios, under both requirement sets."""

import pytest

from tests.server.serving import run_over_http
from tests.support.conformance import REQUIREMENT_SETS, assert_conforms
from tests.support.needs import ROOT


@pytest.mark.parametrize("revision", REQUIREMENT_SETS)
def test_every_scenario_passes(revision, tmp_path):
    with run_over_http(ROOT / "examples" / "everything.py", tmp_path / "log") as url:
        assert_conforms(url, revision)
