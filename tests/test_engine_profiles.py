"""An engine is a file of traits."""

import re

import pytest
from pytest import approx

import sim
from tests.conftest import ROOT
from tests.toy import at_load, play

TRTLLM = {
    "serving.engine": "trtllm",
    "cache.connector": "trtllm",
    "serving.max_num_batched_tokens": 500,
}


def test_a_new_engine_is_one_file_and_its_result_stands_without_that(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "scheduler: no_evict\nconnector: lmcache\ndefaults:\n  - {block_size: 48}\n"
    )
    text = (
        "model: llama-3.1-8b\nhardware: h100-sxm\nserving: {engine: mine.yaml}\n"
        "cache: {tiers: {dram: }}\nwarmup: 0\n"
    )
    (tmp_path / "s.yaml").write_text(
        text
        + (
            "workload: {kind: shared_prefix, prefixes: 1, prefix_tokens: 1000, requests: 9, rate: "
            "1}\n"
        )
    )
    result = at_load(sim.load_scenario(tmp_path / "s.yaml"))
    assert (
        result.requests.hbm_tokens.max() == 960
        and result.scenario.cache.connector.name == "lmcache"
    )
    (tmp_path / "mine.yaml").unlink()
    assert at_load(sim.load_scenario(result.scenario.to_dict())).policies == result.policies


def test_a_shipped_engine_is_written_by_its_name_and_a_changed_one_whole():
    assert (
        sim.load_scenario("starter", {"serving.engine": "vLLM_2025"}).to_dict()["serving"]["engine"]
        == "vllm-2025"
    )
    written = sim.load_scenario(
        "starter", {"serving.engine": {"base": "sglang", "plans_ahead": False}}
    ).to_dict()
    assert (
        written["serving"]["engine"]["scheduler"],
        written["serving"]["engine"]["plans_ahead"],
    ) == ("prefill_first", False)


def test_an_override_of_one_key_changes_the_default_and_does_not_replace_it():
    changed = sim.load_scenario(
        "starter", {"serving.engine.null_blocks": 0, "cache.connector.load_time": 1}
    )
    assert (changed.serving.block_size, changed.cache.connector.name) == (64, "vllm (changed)")


@pytest.mark.parametrize(
    ("engine", "words"),
    [
        ("sglan", r"serving\.engine: .*did you mean 'sglang'"),
        (
            {"base": "vllm", "plan_ahead": True},
            r"serving\.engine\.plan_ahead: unknown key; did you mean 'plans_ahead'",
        ),
        (
            {"base": "vllm", "scheduler": "fifo"},
            r"serving\.engine\.scheduler: 'fifo' is not a choice",
        ),
        (
            {"base": "vllm", "connector": "lmcach"},
            r"serving\.engine\.connector: .*did you mean 'lmcache'",
        ),
        ({"defaults": [{"block_size": 0}]}, r"serving\.engine\.defaults\.0\.block_size"),
        (7, r"serving\.engine: expected a name, a path or a mapping"),
    ],
)
def test_a_wrong_engine_is_refused_at_its_key(engine, words):
    with pytest.raises(sim.InputError, match=words):
        sim.load_scenario("starter", {"serving.engine": engine})


def test_nothing_that_simulates_asks_which_engine_it_is():
    packages = ("simulator", "decision/runner", "decision/fleet_tests", "decision/sizing")
    sources = [path for package in packages for path in (ROOT / "sim" / package).rglob("*.py")]
    assert len(sources) > 50
    assert [
        path.name
        for path in sources
        if re.search(r"serving\.engine\b|(traits|engine)\.name\b", path.read_text())
    ] == []


def test_sglang_splits_its_chunk_among_the_groups_of_attention():
    shape = {"tensor_parallel": 8, "expert_parallel": 8, "data_parallel_attention": True}
    changes = {
        "model": "deepseek-v3",
        "hardware": "h200",
        "serving": {"engine": "sglang", "prefill": {"tensor_parallel": 8}} | shape,
    }
    serving = sim.load_scenario("starter", changes).serving
    assert (serving.max_num_batched_tokens, serving.prefill.max_num_batched_tokens) == (1024, 8192)


def test_the_command_for_an_engine_with_no_program_says_that_it_is_for_another():
    notes = sim.export(sim.load_scenario("starter", {"serving.engine": {"name": "mine"}})).notes
    assert "No command is written for the engine mine" in notes[0]


def test_trtllm_takes_its_share_of_what_is_free():
    def capacity(share):
        return at_load(
            sim.load_scenario(
                "starter",
                {
                    "serving.engine": "trtllm",
                    "serving.memory_utilization": share,
                    "policies": ["hbm"],
                },
            )
        ).to_dict()["kv_capacity_tokens"]

    assert capacity(0.45) == approx(capacity(0.9) / 2, abs=32)


def test_trtllm_never_preempts_and_mixes_prefill_with_decode(tmp_path):
    requests = [(0, "A", 400), (0.6, "B", 400)]
    tight, roomy = (
        play(tmp_path, requests, "hbm", overrides=TRTLLM, capacity=tokens)[0]
        for tokens in (1790, 1800)
    )
    assert tight.preemptions.sum() == 0 and tight.admitted_s[1] == approx(tight.finished_s[0])
    assert roomy.preemptions.sum() == 0 and roomy.admitted_s[1] < 0.61


def test_trtllms_host_cache_takes_what_hbm_evicts_and_gives_it_back(tmp_path):
    rows, figures = play(tmp_path, [(0, "AA"), (10, "BB"), (20, "AA")], tier={}, overrides=TRTLLM)
    assert (rows.dram_tokens[2], figures["tiers"]["dram"]["written_bytes"]) == (1000, 2e9)
    _, unevicted = play(tmp_path, [(0, "AA"), (10, "BB")], tier={}, overrides=TRTLLM, capacity=9000)
    assert unevicted["tiers"]["dram"]["written_bytes"] == 0
