"""The synthetic workload generators: batch, RAG, agents and bursty arrivals."""

import numpy as np
import pytest
from pytest import approx

import sim
from sim.interfaces.commands.trace import scenario_workload
from tests.toy import at_load, scenario


def batch_makespan_s(order):
    batch = {
        "kind": "batch",
        "core_tokens": 100,
        "items": 20,
        "item_tokens": 1000,
        "questions": 4,
        "question_tokens": 10,
        "output_tokens": 1,
        "order": order,
    }
    small_hbm = {"serving.kv_capacity_tokens": 3000}
    result = at_load(scenario(batch, small_hbm, policies=["hbm"]))
    return result.policies["hbm"]["makespan_s"]


def test_ordering_a_batch_by_prefix_shortens_it():
    ordered_s = batch_makespan_s("prefix")
    shuffled_s = batch_makespan_s("random")

    # At 1 ms a token: the core once, each of the 20 items once, and 80 questions.
    assert ordered_s == approx(0.1 + 20 + 0.8)
    assert shuffled_s > 3 * ordered_s


def test_rag_reuses_only_a_leading_match():
    rag = {
        "kind": "rag",
        "documents": 2,
        "documents_per_request": 2,
        "document_tokens": 100,
        "question_tokens": 10,
        "requests": 50,
        "rate": 1,
    }

    figures = sim.trace(scenario(rag)).figures

    # The two documents come as AB or as BA. Each order misses once, so 48 requests hit.
    assert figures["ideal_hit_rate"] == approx(48 * 200 / (50 * 210))


@pytest.fixture(scope="module")
def agent_requests():
    """The requests of one task with five steps, of which the third and fifth have two calls."""
    agent = {
        "kind": "agent",
        "tasks": 1,
        "steps": 5,
        "system_tokens": 50,
        "tool_tokens": 100,
        "output_tokens": 10,
        "tool_time": 2,
        "rate": 1,
        "fan_out": 2,
        "fan_out_every": 2,
        "compact_at_tokens": 300,
        "summary_tokens": 20,
    }
    return at_load(scenario(agent, policies=["hbm"])).requests


def test_an_agents_context_grows_until_it_is_compacted(agent_requests):
    # A step adds 100 tool tokens and 10 output tokens, but parallel calls leave only their output.
    # The last step starts from the system prompt and the summary: 50 + 20 + 100.
    assert list(agent_requests.prompt_tokens) == [150, 260, 370, 370, 390, 170, 170]


def test_an_agents_next_step_waits_for_all_parallel_calls(agent_requests):
    parallel_calls_end_s = agent_requests.finished_s[2:4].max()
    tool_time_s = 2

    assert agent_requests.arrival_s[4] == approx(parallel_calls_end_s + tool_time_s)


# The coefficient of variation of gamma-distributed gaps is 1 / sqrt(burstiness).
@pytest.mark.parametrize(("burstiness", "variation"), [(1, 1), (0.25, 2)])
def test_bursty_arrivals_keep_their_rate(burstiness, variation):
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 1,
        "requests": 20_000,
        "rate": 4,
        "burstiness": burstiness,
    }

    requests = scenario_workload(scenario(workload)).requests

    gaps_s = np.diff([request.arrival_s for request in requests])
    assert gaps_s.mean() == approx(1 / 4, rel=0.05)
    assert gaps_s.std() / gaps_s.mean() == approx(variation, rel=0.05)
