"""From a deployment's metrics to its tiers' rates, to what is slow, and to a verdict or none."""

import gzip
import json

import pytest
from pytest import approx

import sim
from sim.interfaces.report.run_view import run_view
from tests.conftest import ROOT

TOKEN_BYTES = 131_072
SERVE = "vllm serve meta-llama/Llama-3.1-8B-Instruct --kv-cache-memory-bytes 8G"
DISK = (
    f"""LMCACHE_LOCAL_DISK=/kv LMCACHE_MAX_LOCAL_DISK_SIZE=500 {SERVE} --kv-transfer-config """
    f"""'{{"kv_connector":"LMCacheConnectorV1"}}'"""
)
TIERING = (
    f"""{SERVE} -tp 2 --kv-transfer-config '{{"kv_connector":"OffloadingConnector","""
    f""""kv_connector_extra_config":{{"cpu_bytes_to_use":30e9,"secondary_tiers":[{{"type":"fs"}}]}}}}'"""
)


def page(ttft_s, hbm=0, tiers=0, more=None):
    """100 requests of 4,000 tokens."""
    each = {
        "prompt_tokens_total": 4000,
        "generation_tokens_total": 20,
        "prefix_cache_queries_total": 4000,
        "prefix_cache_hits_total": hbm,
        "external_prefix_cache_hits_total": tiers,
        "time_to_first_token_seconds_count": 1,
        "time_to_first_token_seconds_sum": ttft_s,
    }
    series = {f"vllm:{name}": value for name, value in each.items()} | (more or {})
    return "".join(f"{name} {100 * value}\n" for name, value in series.items())


@pytest.fixture
def imported(tmp_path):
    def read(*texts):
        for i, text in enumerate(texts):
            (tmp_path / str(i)).write_text(text)
        return sim.import_deployment(
            *(tmp_path / str(i) for i in range(len(texts))), interval_s=500
        )

    return read


def slow_disk(ttft_s):
    return page(
        ttft_s,
        300,
        3500,
        {"lmcache:time_to_retrieve_sum": 1.6, "lmcache:time_to_retrieve_count": 1},
    )


def test_a_slow_disk_is_the_cause_and_a_gap_that_is_left_withholds_the_verdict(imported):
    found = imported(DISK, slow_disk(6.0))
    result = sim.run(found.scenario, jobs=1)
    assert result.policies["load"]["ttft_split_s"]["load"] == approx(1.6, rel=0.2)
    assert (
        result.verdict.text.startswith("The disk is the cause")
        and "No verdict" in result.verdict.text
    )
    assert (
        result.decision,
        result.launch,
        result.verdict.tiers_pay,
        result.verdict.tiers_worth_it,
    ) == (None,) * 4
    assert run_view(result).tables[0].rows[0][:3] == ["observed", "6 s", "1.6 s"]
    with pytest.raises(sim.InputError, match="does not match `observed`"):
        sim.plan(found.scenario, jobs=1)


@pytest.mark.compiled_only
def test_each_remedy_gives_what_it_promised(imported, cli):
    found = imported(DISK, slow_disk(2.2))
    assert found.scenario.observed.reproduced
    with open("mine.yaml", "w") as file:
        file.write(found.text)
    result = sim.run(found.scenario, capacity=False, stress=False, jobs=1)
    remedies = result.to_dict()["diagnosis"]["remedies"]
    assert {each["kind"] for each in remedies if each["mends"]} >= {
        "no tier",
        "faster store",
        "larger tier",
    }
    for remedy, (_, flags, _) in zip(remedies, run_view(result).tables[1].rows, strict=True):
        words = [word.strip("'") for word in flags.split()]
        tried = cli(
            "run",
            "mine.yaml",
            *words,
            "--set",
            "policies=[load]",
            "--no-capacity",
            "--no-stress",
            "--json",
        )
        assert tried["policies"]["load"]["ttft_s"]["mean"] == approx(remedy["ttft_s"])
        assert "No verdict" not in tried["verdict"]["text"]


def test_a_mismatch_with_an_old_vllm_says_to_upgrade(imported):
    for version, upgrade in (("0.19.1", True), ("0.24.0", False)):
        found = imported(SERVE, f"INFO vLLM API server version {version}", page(9.0, 2000))
        assert (
            "Upgrade vLLM" in " ".join(found.comparison)
        ) is upgrade and "No verdict" in found.text


@pytest.mark.parametrize(
    ("command", "series", "rates"),
    [
        (
            TIERING,
            {
                "vllm:kv_offload_load_bytes_total": 4e8,
                "vllm:kv_offload_load_time_total": 0.02,
                'vllm:kv_offload_tiering_read_bytes_total{tier="1:fs"}': 2e8,
                'vllm:kv_offload_tiering_read_time_total{tier="1:fs"}': 0.4,
            },
            {"nvme": 5e8, "dram": 4e10},
        ),
        (
            f"""{SERVE} -tp 2 --kv-transfer-config '{{"kv_connector":"MooncakeStoreConnector"}}'""",
            {
                'vllm:mooncake_store_operation_bytes_total{operation="load_get"}': 4e8,
                'vllm:mooncake_store_operation_time_seconds_sum{operation="load_get"}': 0.2,
                'vllm:mooncake_store_operation_time_seconds_sum{operation="save_put"}': 9,
            },
            {"remote": 4e9},
        ),
        (
            f"""LMCACHE_MAX_LOCAL_CPU_SIZE=99 {SERVE} -tp 2 --kv-transfer-config """
            f"""'{{"kv_connector":"LMCacheConnectorV1"}}'""",
            {
                f'lmcache:{name}{{worker_id="{rank}"}}': value
                for rank in (0, 1)
                for name, value in (("time_to_retrieve_sum", 0.2), ("num_hit_tokens_total", 3000))
            },
            {"dram": 3000 * TOKEN_BYTES / 0.2},
        ),
    ],
    ids=["vllm", "mooncake", "lmcache on two ranks"],
)
def test_each_connectors_series_give_the_rate_of_one_load(imported, command, series, rates):
    assert imported(
        command, page(0.3, 600, 3000, series)
    ).scenario.observed.load_bytes_per_s == approx(rates, rel=0.01)


def test_a_disk_whose_rate_is_assumed_is_stressed_with_a_slow_one(imported):
    found = imported(DISK.replace("8B-Instruct", "70B-Instruct -tp 4"))
    assert any("as on a network volume" in text for text in found.assumed)
    result = sim.run(
        found.scenario.with_overrides({"workload.requests": 100}), capacity=False, jobs=1
    )
    flips = [
        each["quantity"] for each in result.to_dict()["uncertainty"]["stress"] if not each["holds"]
    ]
    assert "store" in flips and "storage as slow as it may be" in result.verdict.text


def test_the_log_and_the_metrics_of_a_real_vllm(imported):
    """`make conformance` records them from `vllm serve`, with workers that claim to load at 2
    GB/s.
    """
    record = json.loads(
        gzip.decompress((ROOT / "dev/conformance/recorded/vllm_serve.json.gz").read_bytes())
    )
    usage = record["usage"]
    for texts in ([record["log"], record["before"], record["after"]], [record["after"]]):
        found = imported(*texts)
        scenario = found.scenario
        assert (scenario.model.name, scenario.cache.tiers["dram"].capacity_bytes) == (
            "llama-3.1-8b",
            8 * 2**30,
        )
        assert scenario.serving.kv_capacity_tokens == approx(2**30 / TOKEN_BYTES, rel=0.01)
        assert found.observed["requests"] == usage["requests"]
        assert found.observed["hit_rate"] == approx(usage["cached_tokens"] / usage["prompt_tokens"])
        assert scenario.observed.load_bytes_per_s == {"dram": approx(2e9)}
