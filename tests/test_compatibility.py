"""Files that format 1 wrote must open, whole, in every later release.

Never regenerate tests/format_1.
"""

import json

import yaml

import sim
from tests.conftest import ROOT

STORED = ROOT / "tests" / "format_1"


def holds(now, then):
    """Keys may have been added since."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_a_stored_scenario_with_its_model_and_profile():
    scenario = sim.load_scenario(STORED / "scenario.yaml")
    assert holds(scenario.to_dict(), yaml.safe_load((STORED / "scenario.yaml").read_text()))


def test_a_stored_sweep_opens_and_new_results_have_its_keys():
    stored = json.loads((STORED / "summary.json").read_text())["points"]
    opened = sim.load_sweep(STORED)
    assert opened.points == stored
    assert (opened.scenario.serving.engine, opened.scenario.cache.connector.name) == (
        "vllm-2025",
        "ideal",
    )
    (point,) = sim.sweep(sim.load_scenario(STORED / "scenario.yaml")).points
    assert point["verdict"].keys() >= stored[0]["verdict"].keys()
    assert point["policies"]["early"].keys() >= stored[0]["policies"]["early"].keys()
