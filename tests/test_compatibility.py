"""Files that were written in format 1 must open, with nothing lost, in every later release.

Never regenerate tests/format_1.
"""

import json

import pytest
import yaml

import sim
from tests.conftest import ROOT

STORED = ROOT / "tests" / "format_1"


@pytest.fixture
def stored_points():
    return json.loads((STORED / "summary.json").read_text())["points"]


def assert_contains(current, stored):
    """Assert that `current` equals `stored`, apart from keys that later releases have added."""
    if isinstance(stored, dict):
        for key, stored_value in stored.items():
            assert key in current
            assert_contains(current[key], stored_value)
    elif isinstance(stored, list):
        for current_item, stored_item in zip(current, stored, strict=True):
            assert_contains(current_item, stored_item)
    else:
        assert current == stored


def test_a_stored_scenario_keeps_every_value():
    stored = yaml.safe_load((STORED / "scenario.yaml").read_text())

    scenario = sim.load_scenario(STORED / "scenario.yaml")

    assert_contains(scenario.to_dict(), stored)


def test_a_stored_sweep_keeps_its_points(stored_points):
    assert sim.load_sweep(STORED).points == stored_points


def test_a_stored_sweep_keeps_the_defaults_of_its_release():
    scenario = sim.load_sweep(STORED).scenario

    assert scenario.serving.engine == "vllm-2025"
    assert scenario.cache.connector.name == "ideal"


def test_a_new_sweep_has_every_key_of_a_stored_one(stored_points):
    stored_point = stored_points[0]

    (new_point,) = sim.sweep(sim.load_scenario(STORED / "scenario.yaml")).points

    assert new_point["verdict"].keys() >= stored_point["verdict"].keys()
    assert new_point["policies"]["early"].keys() >= stored_point["policies"]["early"].keys()
