"""From a scenario to a launch command, and back."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import sim
from sim.inputs.deploy.hub_names import HUB_NAMES, catalog_model
from sim.inputs.spec import catalog

pick = st.sampled_from
WORKLOAD = {"kind": "shared_prefix", "prefix_tokens": 2000, "rate": 1}
SHAPES = [
    ("llama-3.1-70b", {"tensor_parallel": 4}),
    ("llama-3.1-70b", {"tensor_parallel": 2, "pipeline_parallel": 2, "weight_dtype": "fp8"}),
    ("gpt-oss-120b", {"tensor_parallel": 2}),
    ("qwen3.5-27b", {"tensor_parallel": 1, "speculative": {"tokens": 2, "acceptance": 0.6}}),
    ("deepseek-v3", {"tensor_parallel": 8, "expert_parallel": 8, "data_parallel_attention": True}),
    ("deepseek-v3.2", {"tensor_parallel": 8, "data_parallel_attention": True}),
    ("qwen3-235b-a22b", {"tensor_parallel": 4, "expert_parallel": 8, "weight_dtype": "int4"}),
]
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "replicas": st.just(3),
        "kv_dtype": st.just("fp8"),
        "memory_utilization": st.just(0.85),
        "kv_capacity_tokens": st.just(200_000),
        "max_num_seqs": st.just(96),
        "max_num_batched_tokens": st.just(4096),
        "block_size": st.just(32),
    },
)
HOST = pick([{"capacity": "400 GB"}, {"capacity": "1.2 TB"}])
LOWER = pick([{}, {"nvme": {"capacity": "4 TB"}}, {"remote": {"capacity": "50 TB"}}])


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_two_pools_are_exported_and_imported_again(tmp_path, engine):
    pools = {
        "engine": engine,
        "tensor_parallel": 8,
        "replicas": 3,
        "prefill": {"replicas": 2, "tensor_parallel": 4},
    }
    before = sim.load_scenario(
        "starter", {"serving": pools, "cache": {"tiers": {"dram": {"capacity": "400 GB"}}}}
    )
    (tmp_path / "serve.sh").write_text(sim.export(before).command)
    found = sim.import_deployment(tmp_path / "serve.sh")
    assert (
        found.scenario.serving.prefill.shape() == before.serving.prefill.shape()
        and found.unread == []
    )
    assert (found.scenario.serving.fleet_accelerators, found.scenario.cache) == (32, before.cache)


def test_tensorrt_llm_is_exported_with_its_file_and_imported_again(tmp_path):
    changes = {"serving.engine": "trtllm", "serving.kv_dtype": "fp8", "cache.connector": "trtllm"}
    result = sim.export(before := sim.load_scenario("starter", changes))
    for name, text in {"serve.sh": result.command, **result.files}.items():
        (tmp_path / name).write_text(text)
    after = sim.import_deployment(*tmp_path.iterdir()).scenario
    assert (after.serving, after.cache) == (before.serving, before.cache)


def test_only_what_differs_from_the_engines_defaults_is_written():
    assert exported("hbm").command.splitlines()[0].split()[3:] == ["--tensor-parallel-size", "4"]
    assert (
        "--max-num-seqs 1024" in exported(hardware="a100-80gb", serving__max_num_seqs=1024).command
    )


@pytest.mark.parametrize("connector", ["vllm", "lmcache", "lmcache_server", "hicache"])
@settings(max_examples=25)
@given(pick(SHAPES), SETTINGS, HOST, LOWER, pick(["h200", "b200"]))
def test_export_then_import_gives_the_same_deployment(
    tmp_path, connector, shape, serving, host, lower, hardware
):
    (model, split), engine = shape, "sglang" if connector == "hicache" else "vllm"
    cache = {"connector": connector, "tiers": {"dram": host, **lower}}
    before = sim.load_scenario(
        {
            "model": model,
            "hardware": hardware,
            "serving": {"engine": engine, **split, **serving},
            "cache": cache,
            "workload": WORKLOAD,
        }
    )
    (tmp_path / "serve.sh").write_text(sim.export(before).command)
    after = sim.import_deployment(tmp_path / "serve.sh").scenario
    assert (after.model, after.hardware, after.serving) == (
        before.model,
        before.hardware,
        before.serving,
    )
    assert after.cache.connector == before.cache.connector and list(after.cache.tiers) == list(
        before.cache.tiers
    )
    for old, new in zip(before.cache.tiers.values(), after.cache.tiers.values(), strict=True):
        assert new.capacity_bytes == approx(old.capacity_bytes, rel=1e-6)
        assert (
            new.model_copy(
                update={"capacity_bytes": old.capacity_bytes, "slowest_bytes_per_s": None}
            )
            == old
        )


def exported(policy=None, **changes):
    return sim.export(
        sim.load_scenario(
            "starter", {key.replace("__", "."): value for key, value in changes.items()}
        ),
        policy,
    )


@pytest.mark.parametrize(
    ("connector", "words"),
    [
        ("vllm", "--kv-offloading-size 400"),
        ("lmcache", "LMCACHE_MAX_LOCAL_CPU_SIZE=100 "),
        ("lmcache_server", "lmcache server --l1-size-gb 400 "),
        ("hicache", "--hicache-size 107"),
    ],
)
def test_each_product_has_its_own_units(connector, words):
    assert (
        words
        in exported(cache__connector=connector, cache__tiers__dram__capacity="400 GiB").command
    )


@pytest.mark.parametrize(
    ("connector", "tier"),
    [
        ({"base": "vllm", "stores_outputs": True}, {"admission": "second_use"}),
        ({"base": "lmcache", "chunk_tokens": 512, "load": "layerwise"}, {}),
        ({"base": "lmcache_server", "chunk_tokens": 512}, {"scope": "node"}),
        ("hicache", {"write": "back"}),
    ],
)
def test_a_products_options_survive(tmp_path, connector, tier):
    before = sim.load_scenario(
        "starter",
        {"cache.connector": connector, "cache.tiers.dram": {"capacity": "400 GB", **tier}},
    )
    (tmp_path / "serve.sh").write_text(sim.export(before).command)
    after = sim.import_deployment(tmp_path / "serve.sh").scenario.cache
    assert after.connector.model_dump(exclude={"source"}) == before.cache.connector.model_dump(
        exclude={"source"}
    )
    assert after.tiers["dram"].to_dict().items() >= tier.items()


def test_policies_without_a_tier():
    assert "--no-enable-prefix-caching" in exported("recompute").command
    assert not {"--no-enable-prefix-caching", "--kv-offloading-size"} & set(
        exported("hbm").command.split()
    )
    with pytest.raises(sim.InputError, match="did you mean 'hbm'"):
        exported("hbn")


def test_what_has_no_counterpart_is_said():
    result = exported(
        "adaptive",
        cache__connector="ideal",
        cache__tiers__dram__compression={"ratio": 2},
        cache__eviction="lfu",
    )
    for word in (
        "'adaptive' has no counterpart",
        "'ideal' cannot be exported",
        "dram.compression",
        "cache.eviction",
        "Start 2",
    ):
        assert word in " ".join(result.notes)


def test_a_model_that_does_not_fit_is_exported_with_a_note():
    result = exported(serving__tensor_parallel=1)
    assert "vllm serve" in result.command and any(
        "does not fit on 1 x h100-sxm" in note for note in result.notes
    )


def test_a_name_stays_one_word():
    name = "x'; touch ran #$(id)"
    assert (
        shlex.split(exported(model={"base": "llama-3.1-70b", "name": name}).command, comments=True)[
            2
        ]
        == name
    )


def test_every_catalog_model_has_a_hub_name_that_leads_back():
    assert {name: catalog_model(hub) for name, hub in HUB_NAMES.items()} == {
        n: n for n in catalog.names(catalog.MODELS)
    }
    assert (
        catalog_model("deepseek-ai/DeepSeek-R1-Distill-Qwen-32B")
        is catalog_model("amd/GLM-5.3-MXFP4")
        is None
    )


@pytest.mark.parametrize(
    ("changes", "needed", "refused"),
    [
        (
            {"serving__kv_capacity_tokens": 50_000},
            "--max-model-len auto",
            "--gpu-memory-utilization",
        ),
        ({"serving__kv_dtype": "fp16"}, "vllm serve", "--kv-cache-dtype"),
        (
            {"cache__tiers": {"dram": {"admission": "second_use"}, "nvme": {}}},
            "secondary_tiers",
            "store_threshold",
        ),
        (
            {"model": "qwen3.5-27b", "serving__checkpoint_tokens": 2048},
            "vllm serve",
            "retention-interval",
        ),
        ({"cache__connector": "lmcache"}, '"LMCacheConnectorV1Dynamic"', '"LMCacheConnectorV1"'),
        (
            {"cache__connector": "lmcache", "cache__tiers__remote": {}},
            "PYTHONHASHSEED=0",
            "--kv-offloading-size",
        ),
        (
            {
                "model": "qwen3-30b-a3b",
                "serving__engine": "sglang",
                "cache__connector": "hicache",
                "serving__data_parallel_attention": True,
            },
            "--attn-dp-size 4",
            "--enable-dp-attention",
        ),
    ],
)
def test_a_command_has_what_its_product_needs_and_nothing_that_it_refuses(changes, needed, refused):
    command = exported(**changes).command
    assert needed in command and refused not in command


@pytest.mark.usefixtures("rough_search")
def test_the_plan_and_the_report_show_the_command(cli, tmp_path):
    small = (
        "--set",
        "model=llama-3.1-8b",
        "--set",
        "serving.tensor_parallel=1",
        "--set",
        "workload.requests=60",
    )
    cli("run", "starter", *small, "--no-capacity", "--no-stress", "--out", "out")
    assert (
        "vllm serve meta-llama/Llama-3.1-8B-Instruct"
        in (tmp_path / "out" / "report.html").read_text()
    )
    planned = cli(
        "plan",
        "starter",
        *small,
        "--set",
        "policies=[recompute]",
        "--tensor-parallel",
        1,
        "--seeds",
        1,
        "--json",
    )
    assert "--no-enable-prefix-caching" in planned["launch"]["command"]
