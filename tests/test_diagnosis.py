"""Diagnosing a running deployment from its metrics: how fast its tiers are, and what is slow."""

import gzip
import json
from pathlib import Path

import pytest
from pytest import approx

import sim
from sim.interfaces.report.run_view import run_view
from tests.conftest import ROOT

KV_BYTES_PER_TOKEN = 131_072  # of Llama 3.1 8B
REQUESTS = 100
INTERVAL_S = 500  # the time in which those requests arrived

SERVE = "vllm serve meta-llama/Llama-3.1-8B-Instruct --kv-cache-memory-bytes 8G"
USE_LMCACHE = """--kv-transfer-config '{"kv_connector":"LMCacheConnectorV1"}'"""
USE_MOONCAKE = """--kv-transfer-config '{"kv_connector":"MooncakeStoreConnector"}'"""
USE_VLLM_OFFLOADING = (
    """--kv-transfer-config '{"kv_connector":"OffloadingConnector","kv_connector_extra_config":"""
    """{"cpu_bytes_to_use":30e9,"secondary_tiers":[{"type":"fs"}]}}'"""
)
SERVE_WITH_DISK = f"LMCACHE_LOCAL_DISK=/kv LMCACHE_MAX_LOCAL_DISK_SIZE=500 {SERVE} {USE_LMCACHE}"


def metrics_page(ttft_s, hbm_hit_tokens=0, tier_hit_tokens=0, connector_series=None):
    """Return vLLM's /metrics page after `REQUESTS` equal requests with 4,000 prompt tokens.

    Every argument gives values for one request.
    """
    series = {
        "vllm:prompt_tokens_total": 4000,
        "vllm:generation_tokens_total": 20,
        "vllm:prefix_cache_queries_total": 4000,
        "vllm:prefix_cache_hits_total": hbm_hit_tokens,
        "vllm:external_prefix_cache_hits_total": tier_hit_tokens,
        "vllm:time_to_first_token_seconds_count": 1,
        "vllm:time_to_first_token_seconds_sum": ttft_s,
    }
    if connector_series:
        series |= connector_series
    return "".join(f"{name} {REQUESTS * value}\n" for name, value in series.items())


def import_texts(folder, *texts):
    """Write each text to a file of its own, and import the files as one deployment."""
    paths = []
    for number, text in enumerate(texts):
        path = folder / str(number)
        path.write_text(text)
        paths.append(path)
    return sim.import_deployment(*paths, interval_s=INTERVAL_S)


def import_slow_disk(folder, ttft_s):
    """Import a deployment in which each request waits 1.6 s for its KV to load from disk."""
    loads = {"lmcache:time_to_retrieve_sum": 1.6, "lmcache:time_to_retrieve_count": 1}
    page = metrics_page(ttft_s, hbm_hit_tokens=300, tier_hit_tokens=3500, connector_series=loads)
    return import_texts(folder, SERVE_WITH_DISK, page)


@pytest.fixture(scope="module")
def unexplained_scenario(tmp_path_factory):
    """Return a scenario whose slow disk explains only part of its observed TTFT."""
    return import_slow_disk(tmp_path_factory.mktemp("deployment"), ttft_s=6.0).scenario


@pytest.fixture(scope="module")
def unexplained_result(unexplained_scenario):
    return sim.run(unexplained_scenario, jobs=1)


def test_the_simulation_reproduces_the_observed_load_time(unexplained_result):
    assert unexplained_result.policies["load"]["ttft_split_s"]["load"] == approx(1.6, rel=0.2)


def test_a_slow_disk_is_named_as_the_cause(unexplained_result):
    assert unexplained_result.verdict.text.startswith("The disk is the cause")


def test_the_first_table_opens_with_the_observed_times(unexplained_result):
    first_row = run_view(unexplained_result).tables[0].rows[0]

    assert first_row[:3] == ["observed", "6 s", "1.6 s"]


def test_the_verdict_is_withheld_if_the_observed_ttft_is_not_explained(unexplained_result):
    assert "No verdict" in unexplained_result.verdict.text
    assert unexplained_result.verdict.tiers_pay is None
    assert unexplained_result.verdict.tiers_worth_it is None
    assert unexplained_result.decision is None
    assert unexplained_result.launch is None


def test_a_plan_is_refused_if_the_observed_ttft_is_not_explained(unexplained_scenario):
    with pytest.raises(sim.InputError, match="does not match `observed`"):
        sim.plan(unexplained_scenario, jobs=1)


@pytest.mark.compiled_only
def test_the_flags_of_each_remedy_give_the_ttft_that_it_promised(tmp_path, cli):
    deployment = import_slow_disk(tmp_path, ttft_s=2.2)
    assert deployment.scenario.observed.reproduced
    Path("mine.yaml").write_text(deployment.text)
    only_simulate = ["--set", "policies=[load]", "--no-capacity", "--no-stress", "--json"]

    result = sim.run(deployment.scenario, capacity=False, stress=False, jobs=1)

    remedies = result.to_dict()["diagnosis"]["remedies"]
    effective_kinds = {remedy["kind"] for remedy in remedies if remedy["mends"]}
    assert effective_kinds >= {"no tier", "faster store", "larger tier"}

    printed_rows = run_view(result).tables[1].rows
    for remedy, row in zip(remedies, printed_rows, strict=True):
        _, printed_flags, _ = row
        flags = [word.strip("'") for word in printed_flags.split()]
        followed = cli("run", "mine.yaml", *flags, *only_simulate)
        assert followed["policies"]["load"]["ttft_s"]["mean"] == approx(remedy["ttft_s"])
        assert "No verdict" not in followed["verdict"]["text"]


@pytest.mark.parametrize(("version", "should_upgrade"), [("0.19.1", True), ("0.24.0", False)])
def test_an_unexplained_ttft_prompts_an_upgrade_only_of_an_old_vllm(
    tmp_path, version, should_upgrade
):
    log = f"INFO vLLM API server version {version}"
    page = metrics_page(ttft_s=9.0, hbm_hit_tokens=2000)

    deployment = import_texts(tmp_path, SERVE, log, page)

    advises_upgrade = "Upgrade vLLM" in " ".join(deployment.comparison)
    assert advises_upgrade is should_upgrade
    assert "No verdict" in deployment.text


@pytest.mark.parametrize(
    ("command", "connector_series", "expected_bytes_per_s"),
    [
        pytest.param(
            f"{SERVE} -tp 2 {USE_VLLM_OFFLOADING}",
            {
                "vllm:kv_offload_load_bytes_total": 4e8,
                "vllm:kv_offload_load_time_total": 0.02,
                'vllm:kv_offload_tiering_read_bytes_total{tier="1:fs"}': 2e8,
                'vllm:kv_offload_tiering_read_time_total{tier="1:fs"}': 0.4,
            },
            # The two ranks load from host memory at the same time, which doubles that rate.
            {"nvme": 2e8 / 0.4, "dram": 2 * 4e8 / 0.02},
            id="vllm",
        ),
        pytest.param(
            f"{SERVE} -tp 2 {USE_MOONCAKE}",
            {
                'vllm:mooncake_store_operation_bytes_total{operation="load_get"}': 4e8,
                'vllm:mooncake_store_operation_time_seconds_sum{operation="load_get"}': 0.2,
                'vllm:mooncake_store_operation_time_seconds_sum{operation="save_put"}': 9,
            },
            # The two ranks load at the same time, and the time spent saving does not count.
            {"remote": 2 * 4e8 / 0.2},
            id="mooncake",
        ),
        pytest.param(
            f"LMCACHE_MAX_LOCAL_CPU_SIZE=99 {SERVE} -tp 2 {USE_LMCACHE}",
            {
                'lmcache:time_to_retrieve_sum{worker_id="0"}': 0.2,
                'lmcache:num_hit_tokens_total{worker_id="0"}': 3000,
                'lmcache:time_to_retrieve_sum{worker_id="1"}': 0.2,
                'lmcache:num_hit_tokens_total{worker_id="1"}': 3000,
            },
            # Both ranks report the same tokens, which must be counted once.
            {"dram": 3000 * KV_BYTES_PER_TOKEN / 0.2},
            id="lmcache on two ranks",
        ),
    ],
)
def test_the_load_rate_of_each_tier_is_read_from_the_connectors_metrics(
    tmp_path, command, connector_series, expected_bytes_per_s
):
    page = metrics_page(
        ttft_s=0.3, hbm_hit_tokens=600, tier_hit_tokens=3000, connector_series=connector_series
    )

    observed = import_texts(tmp_path, command, page).scenario.observed

    assert observed.load_bytes_per_s == approx(expected_bytes_per_s, rel=0.01)


def test_a_disk_of_unknown_speed_is_also_simulated_as_a_slow_one(tmp_path):
    command = SERVE_WITH_DISK.replace("8B-Instruct", "70B-Instruct -tp 4")
    deployment = import_texts(tmp_path, command)
    scenario = deployment.scenario.with_overrides({"workload.requests": 100})

    result = sim.run(scenario, capacity=False, jobs=1)

    stress_runs = result.to_dict()["uncertainty"]["stress"]
    quantities_that_flip_the_verdict = [run["quantity"] for run in stress_runs if not run["holds"]]
    assert any("as on a network volume" in assumption for assumption in deployment.assumed)
    assert "store" in quantities_that_flip_the_verdict
    assert "storage as slow as it may be" in result.verdict.text


@pytest.mark.parametrize(
    "recorded_files",
    [
        pytest.param(["log", "before", "after"], id="a log with two metrics pages"),
        pytest.param(["after"], id="one metrics page"),
    ],
)
def test_the_output_of_a_real_vllm_is_imported(tmp_path, recorded_files):
    """`make conformance` records it from `vllm serve`, whose workers claim to load at 2 GB/s."""
    recording_path = ROOT / "dev/conformance/recorded/vllm_serve.json.gz"
    recording = json.loads(gzip.decompress(recording_path.read_bytes()))
    usage = recording["usage"]
    texts = [recording[name] for name in recorded_files]

    deployment = import_texts(tmp_path, *texts)

    scenario = deployment.scenario
    assert scenario.model.name == "llama-3.1-8b"
    assert scenario.cache.tiers["dram"].capacity_bytes == 8 * 2**30
    assert scenario.serving.kv_capacity_tokens == approx(2**30 / KV_BYTES_PER_TOKEN, rel=0.01)
    assert scenario.observed.load_bytes_per_s == {"dram": approx(2e9)}
    observed = deployment.observed
    assert observed["requests"] == usage["requests"]
    assert observed["hit_rate"] == approx(usage["cached_tokens"] / usage["prompt_tokens"])
