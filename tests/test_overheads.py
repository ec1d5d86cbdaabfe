"""Costs outside prefill and transfers: a connector's time per step, tokenizing, padded weights.

The scripted tests use the toy machine, where a token takes 1 ms to compute. A scripted request is
(arrival in seconds, prompt[, output tokens]), and each letter of a prompt stands for 500 tokens.
"""

import pytest
from pytest import approx

import sim
from sim.simulator.physics.ledger import memory_ledger
from tests.toy import play


def five_steps_s(folder, connector, pipeline_stages):
    """Return the end-to-end time of one request with five output tokens."""
    overrides = {
        "cache.connector": connector | {"stores_outputs": False},
        "serving.pipeline_parallel": pipeline_stages,
    }
    rows, _ = play(folder, [(0, "A", 5)], tier={}, overrides=overrides)
    return rows.e2e_s[0]


@pytest.mark.parametrize(
    ("connector", "pipeline_stages", "added_s", "tolerance_s"),
    [
        ({"step_time": 0.01}, 1, 0.05, 1e-6),
        # Only a pipeline has stages to synchronize.
        ({"sync_time": 0.01}, 1, 0, 1e-6),
        ({"sync_time": 0.01}, 2, 0.05, 0.011),
        # Only the prefill step stores anything.
        ({"store_time": 0.01}, 1, 0.01, 1e-6),
    ],
)
def test_the_time_that_a_connector_adds_to_five_steps(
    tmp_path, connector, pipeline_stages, added_s, tolerance_s
):
    with_overhead_s = five_steps_s(tmp_path, connector, pipeline_stages)
    without_overhead_s = five_steps_s(tmp_path, {}, pipeline_stages)

    assert with_overhead_s - without_overhead_s == approx(added_s, abs=tolerance_s)


@pytest.mark.parametrize(("tokenizes_in_turn", "last_ttft_s"), [(False, 1), (True, 3)])
def test_simultaneous_prompts_queue_for_a_server_that_tokenizes_in_turn(
    tmp_path, tokenizes_in_turn, last_ttft_s
):
    overrides = {
        "serving.tokenizes_in_turn": tokenizes_in_turn,
        "hardware.performance.tokenize_time": "1 ms",
    }
    # The last three prompts hit in HBM, so their TTFT is the 1 s that each takes to tokenize.
    requests = [(0, "AA"), (9, "AA"), (9, "AA"), (9, "AA")]

    rows, _ = play(tmp_path, requests, "hbm", overrides=overrides, capacity=9000)

    assert rows.ttft_s.iloc[-1] == approx(last_ttft_s, abs=0.01)


def test_padded_experts_take_the_memory_that_vllm_logged_on_an_h100():
    """Source: vLLM issue 33155."""
    overrides = {"model": "gpt-oss-120b", "hardware": "h100-sxm", "serving": {}}
    scenario = sim.load_scenario("starter", overrides)

    ledger = memory_ledger(scenario.model, scenario.hardware, scenario.serving)

    weight_gib = ledger.weight_bytes / 2**30
    assert weight_gib == approx(64.38, abs=0.3)
