"""`import` takes a scenario's workload from saved metrics pages or from a benchmark's config."""

import os

import pytest
from pytest import approx

import sim
from tests.deployment_files import import_and_check_yaml, metrics_page

MODEL = "meta-llama/Llama-3.1-70B-Instruct"
COMMAND = f"vllm serve {MODEL} -tp 4"
INFERENCE_PERF_CONFIG = """\
load: {type: poisson, stages: [{rate: 2, duration: 60}]}
data:
  type: shared_prefix
  shared_prefix:
    num_groups: 8
    num_prompts_per_group: 5
    system_prompt_len: 2000
    question_len: 100
    output_len: 50
"""


@pytest.fixture(scope="module")
def two_pages(tmp_path_factory):
    """Import 600 requests in 600 s, with the later page given first.

    Each request has 4,000 prompt tokens, of which 2,400 hit, and 100 output tokens.
    """
    start_ms = 1_790_000_000_000
    earlier = metrics_page(MODEL, requests=1000, timestamp_ms=start_ms)
    later = metrics_page(MODEL, requests=1600, timestamp_ms=start_ms + 600_000)
    return import_and_check_yaml(tmp_path_factory.mktemp("import"), COMMAND, later, earlier)


def test_two_metrics_pages_give_the_workload(two_pages):
    workload = two_pages.scenario.workload
    assert workload.rate == 1
    assert workload.prefix_tokens.mean == 2400
    assert workload.suffix_tokens.mean == 1600
    assert workload.output_tokens.mean == 100


def test_the_observed_figures_are_reported(two_pages):
    assert two_pages.observed["hit_rate"] == approx(0.6)
    assert two_pages.observed["ttft_s"] == approx(0.2)
    assert "200 ms observed" in two_pages.text


def test_the_imported_workload_reproduces_the_observed_hit_rate(two_pages):
    assert two_pages.simulated["hit_rate"] == approx(0.6, abs=0.03)


def test_the_pattern_of_reuse_is_listed_as_assumed(two_pages):
    assert any("not the pattern of reuse" in text for text in two_pages.assumed)


def test_an_interval_gives_one_page_a_rate(tmp_path):
    page = metrics_page(MODEL, requests=600)

    result = import_and_check_yaml(tmp_path, COMMAND, page, interval_s=1200)

    assert result.scenario.workload.rate == 0.5


def test_without_an_interval_the_rate_of_one_page_is_a_guess(tmp_path):
    result = import_and_check_yaml(tmp_path, COMMAND, metrics_page(MODEL, requests=600))

    assert any("rate is a guess" in text for text in result.assumed)


def save_page(path, requests, saved_at_s):
    path.write_text(metrics_page(MODEL, requests))
    os.utime(path, (saved_at_s, saved_at_s))
    return path


def test_pages_without_timestamps_take_the_interval_from_their_files_times(tmp_path):
    earlier = save_page(tmp_path / "a", requests=100, saved_at_s=1000)
    later = save_page(tmp_path / "b", requests=160, saved_at_s=1120)

    result = sim.import_deployment(earlier, later, hardware="b200")

    assert result.scenario.workload.rate == 60 / 120


def test_an_inference_perf_config_is_the_workload(tmp_path):
    command = f"{COMMAND} --max-num-seqs 96 --kv-cache-dtype fp8 --kv-offloading-size 200"

    workload = import_and_check_yaml(tmp_path, command, INFERENCE_PERF_CONFIG).scenario.workload

    assert workload.prefixes == 8
    assert workload.prompts_per_prefix == 5
    assert workload.prefix_tokens.mean == 2000
    (stage,) = workload.stages
    assert stage.rate == 2
    assert stage.duration_s == 60
