"""How the explorer's controls change the text of a scenario."""

import pytest
import yaml

from sim.interfaces.explorer import starts
from sim.interfaces.explorer.assumptions import assumed_keys
from sim.interfaces.explorer.controls import controls
from sim.interfaces.explorer.editing import Change, apply_changes
from sim.interfaces.explorer.workspace import Workspace

SCENARIO_TEXT = yaml.safe_dump(
    {
        "model": "qwen3-8b",
        "hardware": "h200",
        "workload": {"kind": "shared_prefix", "prefix_tokens": 500, "rate": 1},
    }
)
SHIPPED = starts.shipped_scenarios()


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def edit(workspace, text, typed_by_key):
    changes = [Change(key, typed) for key, typed in typed_by_key.items()]
    return apply_changes(text, workspace.document(text), changes)


def text_field_values(scenario):
    """Return the value of each control that is not a dropdown, by its key."""
    return {control.key: control.value for control in controls(scenario) if not control.choices}


@pytest.mark.parametrize("name", SHIPPED)
def test_retyping_every_field_of_a_shipped_scenario_loses_nothing(workspace, name):
    original_text = SHIPPED[name]
    scenario = workspace.scenario(original_text)
    workspace.check_size(scenario)
    shown = text_field_values(scenario)
    retyped = {key: value for key, value in shown.items() if value}

    # The new seed makes sure that the text is rewritten.
    text = edit(workspace, original_text, {"seed": "7", **retyped})

    assert text_field_values(workspace.scenario(text)) == shown
    for line in original_text.splitlines():
        _, _, comment = line.partition("# ")
        assert comment in text


def test_a_new_mean_scales_the_whole_distribution(workspace):
    text = edit(workspace, SHIPPED["llama70b_h100"], {"workload.prefix_tokens": "9k"})

    assert "prefix_tokens: {dist: lognormal, mean: 9000, std: 3000, max: 14000}" in text


def test_new_hardware_removes_a_logged_kv_capacity(workspace):
    original = SCENARIO_TEXT + "serving: {kv_capacity_tokens: 9000}"

    text = edit(workspace, original, {"hardware": "b200"})

    assert "serving: {}" in text


def test_adding_a_tier_adds_a_policy_that_uses_it(workspace):
    original = SCENARIO_TEXT + "policies: [hbm]"

    text = edit(workspace, original, {"cache.tiers.dram.capacity": "1 TB"})

    assert yaml.safe_load(text)["policies"] == ["hbm", "load"]


def test_a_typed_price_applies_to_a_tier_that_came_free_with_the_node(workspace):
    original = SCENARIO_TEXT + "cache: {tiers: {dram: {comes_with_node: true}}}"

    text = edit(workspace, original, {"cache.tiers.dram.usd_per_gb_month": "2"})

    assert workspace.scenario(text).cache.tiers["dram"].usd_per_gb_month == 2


def test_a_value_under_an_anchor_changes_without_its_alias(workspace):
    # The keys are also in capitals, which must not hide them from the edit.
    original = SCENARIO_TEXT + "Cache:\n  TIERS: {dram: &same {capacity: 1 TB}, nvme: *same}\n"

    text = edit(workspace, original, {"cache.tiers.dram.capacity": "2 TB"})

    tiers = workspace.scenario(text).cache.tiers
    assert [tier.capacity_bytes for tier in tiers.values()] == [2e12, 1e12]


UNIFORM = {"dist": "uniform", "min": 200, "max": 300}


@pytest.mark.parametrize(
    ("change", "expected_yaml"),
    [
        (Change("hardware.price.usd_per_hour", typed="$5"), "usd_per_hour: 5\n"),
        (Change("slo.tpot", typed="40", shown="50 ms"), "tpot: 40 ms\n"),
        (Change("workload.output_tokens", typed="500", shown="250", spread=UNIFORM), "max: 600"),
        (Change("serving.autoscaling.max_replicas", typed="8"), "running: 16"),
        (Change("cache.tiers.remote", typed="s3-express"), "remote: s3-express"),
    ],
)
def test_typed_text_is_read_as_the_user_means_it(workspace, change, expected_yaml):
    text = apply_changes(SCENARIO_TEXT, workspace.document(SCENARIO_TEXT), [change])

    assert expected_yaml in text
    assert controls(workspace.scenario(text))


@pytest.fixture
def imported(workspace):
    """The scenario for a launch command whose model has 4-bit weights."""
    command = "vllm serve Qwen/Qwen3-32B-AWQ"
    return starts.from_command(workspace, command, hardware="h200", model_of=None)


def test_an_imported_command_keeps_its_settings(workspace, imported):
    scenario = workspace.scenario(imported.text)

    assert scenario.model.name == "qwen3-32b"
    assert scenario.hardware.name == "h200"
    assert scenario.serving.weight_dtype == "int4"


def test_the_assumptions_of_an_import_are_listed_outside_the_text(imported):
    assert any("only an example" in assumption for assumption in imported.assumed)
    assert "only an example" not in imported.text


def test_a_value_is_marked_as_assumed_until_it_is_changed(workspace, imported):
    text = edit(workspace, imported.text, {"workload.rate": "3", "model": "qwen3-8b"})

    assert "workload.prefixes" in assumed_keys(text)
    assert "workload.rate" not in assumed_keys(text)


def test_a_new_model_does_not_inherit_the_old_models_weight_type(workspace, imported):
    text = edit(workspace, imported.text, {"model": "qwen3-8b"})

    assert workspace.scenario(text).serving.weight_dtype == "bf16"
