"""The router is part of the advice, and so are the cheaper neighbours of a scenario."""

import shlex

import pytest
import yaml
from pytest import approx

import sim
from tests.advice import decide, holds
from tests.toy import at_load, documents

# The documents fit in the tiers of three replicas together, and not in one or in their HBM.
SCATTERED = {
    "policies": ["load"],
    "serving.replicas": 3,
    "workload.prefixes": 300,
    "workload.rate": 1.5,
    "workload.requests": 600,
    "cache.tiers.dram.capacity": "150 GB",
}


def exported(router, **changes):
    overrides = {"serving.routing": router} | changes
    return sim.export(sim.load_scenario("llama70b_h100", overrides))


def endpoint_picker(router):
    return yaml.safe_load(exported(router).files["endpoint-picker.yaml"])


def test_llm_d_as_it_ships_forgets_what_only_the_tier_holds():
    def hit_rate(router):
        result = at_load(documents(SCATTERED | {"serving.routing": router}), stress=False)
        return result.policies["load"]["hit_rate"]

    assert hit_rate("llm_d") < 0.55
    assert hit_rate({"kind": "llm_d", "tier_index": True}) > 0.7


@pytest.mark.usefixtures("rough_search")
def test_a_router_is_named_in_the_advice_only_if_the_scenario_names_none():
    def text(router):
        changes = {"policies": ["hbm"], "workload.rate": 1.5, "serving.routing": router}
        return sim.run(documents(changes), stress=False, jobs=1).verdict.text

    assert "behind the router `dynamo` (prefill_scale 4)" in text(None)
    assert "behind the router" not in text("dynamo")


HOT_DOCUMENTS = {
    "model": "qwen3-32b",
    "hardware": "h100-sxm",
    "serving": {"tensor_parallel": 2},
    "workload": {
        "kind": "shared_prefix",
        "prefixes": 5,
        "prefix_tokens": 20_000,
        "suffix_tokens": 100,
        "rate": 15,
    },
    "policies": ["hbm"],
}


@pytest.mark.compiled_only
def test_where_following_prefixes_piles_requests_up_the_advice_is_another_router():
    scenario = sim.load_scenario(HOT_DOCUMENTS)
    behind_dynamo = decide(scenario.with_overrides({"serving.routing": "dynamo"}))["recommended"]
    assert behind_dynamo["scenario"]["serving"]["routing"] == "dynamo"

    decision = decide(scenario)
    advised = decision["recommended"]
    assert advised["scenario"]["serving"]["routing"] == "least_loaded"
    assert advised["replicas"] < behind_dynamo["replicas"] / 2
    assert holds(advised, decision["margin"])
    assert decide(sim.load_scenario(scenario.to_dict())) == decision


@pytest.mark.usefixtures("rough_search")
def test_a_cheaper_router_is_named_and_taking_it_gives_that_bill():
    changes = {"policies": ["hbm"], "workload.rate": 4}
    changes |= {"serving.kv_dtype": "fp8", "serving.routing": "random"}
    result = sim.run(documents(changes), stress=False, jobs=1)
    cheaper = result.decision["alternatives"][0]
    assert list(cheaper["change"]) == ["serving.routing"]
    assert "--set 'serving.routing=" in result.verdict.text
    followed = decide(documents(changes | cheaper["change"]))["recommended"]
    assert followed["usd_per_month"] == cheaper["option"]["usd_per_month"]
    assert followed["usd_per_month"] < result.decision["recommended"]["usd_per_month"]


@pytest.mark.usefixtures("rough_search")
def test_a_tensor_parallelism_that_saves_a_tenth_is_named():
    workload = {"kind": "shared_prefix", "prefix_tokens": 500, "output_tokens": 20, "rate": 2}
    data = {"model": "llama-3.1-8b", "hardware": "h100-sxm", "workload": workload}
    scenario = sim.load_scenario(data, {"serving.tensor_parallel": 2, "policies": ["hbm"]})
    result = sim.run(scenario, stress=False, jobs=1)
    (cheaper,) = result.decision["alternatives"]
    assert cheaper["change"] == {"serving.tensor_parallel": 1}
    assert "A tensor parallelism of 1 costs less" in result.verdict.text


@pytest.mark.usefixtures("rough_search")
def test_the_other_attention_layout_is_named_where_it_is_cheaper():
    # With data-parallel attention a long prompt is prefilled at the speed of one rank.
    workload = {
        "kind": "shared_prefix",
        "prefixes": 5000,
        "prefix_tokens": 30_000,
        "output_tokens": 5,
        "rate": 0.3,
    }
    data = {
        "model": "deepseek-v3",
        "hardware": "h200",
        "serving": {"tensor_parallel": 8, "data_parallel_attention": True, "kv_dtype": "fp8"},
        "workload": workload,
        "policies": ["recompute"],
        "slo": {"ttft": 5, "tpot": 5},
    }
    result = sim.run(sim.load_scenario(data), stress=False, jobs=1)
    changes = [alternative["change"] for alternative in result.decision["alternatives"]]
    assert any(change.get("serving.data_parallel_attention") is False for change in changes)
    assert "Tensor-parallel attention over 8 ranks" in result.verdict.text


def test_the_warm_up_fills_every_replicas_tier_behind_a_common_system_prompt():
    chats = {
        "kind": "chat",
        "conversations": 100,
        "turns": 2,
        "system_tokens": 500,
        "user_tokens": 500,
        "output_tokens": 5,
        "think_time": 1200,
        "rate": 2,
    }
    changes = {"policies": ["load"], "serving.replicas": 4, "serving.routing": None}
    changes["cache.tiers.dram.capacity"] = "1 TB"  # one holds under half of the open conversations
    result = at_load(documents(changes, chats), stress=False, jobs=1)
    assert result.policies["load"]["hit_rate"] > 0.45  # the system prompt alone gives 0.4


def test_a_router_that_leaves_replicas_idle_is_said_to():
    changes = {"policies": ["hbm"], "serving.replicas": 6, "workload.prefixes": 1}
    result = at_load(documents(changes | {"serving.routing": "llm_d_affinity"}), stress=False)
    assert "`llm_d_affinity` leaves 5 of the 6 replicas idle" in " ".join(result.verdict.reasons)


@pytest.mark.compiled_only
def test_the_default_router_keeps_every_replica_busy_on_the_mooncake_trace(public):
    data = {
        "model": "qwen3-32b",
        "hardware": "h100-sxm",
        "serving": {"replicas": 14, "tensor_parallel": 4},
        "workload": {"kind": "trace", "path": str(public("traces/mooncake_conversation.jsonl"))},
        "policies": ["hbm"],
    }
    result = at_load(sim.load_scenario(data), stress=False, jobs=1)
    assert result.requests.replica.nunique() == 14
    assert result.policies["hbm"]["slo_attainment"] > 0.9


@pytest.mark.parametrize("router", ["llm_d", "sglang", "random"])
def test_a_router_as_it_ships_needs_no_file(router):
    assert exported(router).files == {}


def test_a_lone_replica_needs_no_router():
    assert exported(None, **{"serving.replicas": 1}).files == {}


def test_the_default_router_is_exported_with_its_setting():
    words = shlex.split(exported(None).files["router.sh"])
    assert words[2:] == [
        "dynamo.frontend",
        "--router-mode",
        "kv",
        "--router-prefill-load-scale",
        "4",
    ]


def test_sglangs_router_is_exported_with_the_options_that_were_changed():
    script = exported({"kind": "sglang", "threshold": 0.5}).files["router.sh"]
    assert shlex.split(script)[3:] == ["--policy", "cache_aware", "--cache-threshold", "0.5"]


@pytest.mark.parametrize("kind", ["llm_d", "llm_d_affinity"])
def test_an_index_of_the_tier_is_as_large_as_the_tier(kind):
    plugins = endpoint_picker({"kind": kind, "tier_index": True})["plugins"]
    parameters = [plugin.get("parameters", {}) for plugin in plugins]
    (index,) = [each for each in parameters if each.get("autoTune") is False]
    tokens = index["lruCapacityPerServer"] * index["blockSizeTokens"]
    assert tokens == approx(500e9 / 327_680, rel=1e-3)


@pytest.mark.parametrize(
    "router",
    [
        {"kind": "llm_d", "tier_index": True, "no_hit": 2, "flow_control": True},
        {"kind": "llm_d", "index": "precise", "kv": 0},
        {"kind": "llm_d_affinity", "index": "precise", "max_wait": "2 s"},
    ],
)
def test_an_endpoint_picker_refers_only_to_plug_ins_that_it_lists(router):
    config = endpoint_picker(router)
    names = {plugin.get("name", plugin["type"]) for plugin in config["plugins"]}
    (profile,) = config["schedulingProfiles"]
    read = [p.get("parameters", {}).get("prefixMatchInfoProducerName") for p in config["plugins"]]
    assert {reference["pluginRef"] for reference in profile["plugins"]} <= names
    assert set(filter(None, read)) <= names


def test_a_routers_options_survive_export_and_import(tmp_path):
    router = {"kind": "llm_d_affinity", "tier_index": True, "threshold": 0.5}
    (tmp_path / "serve.sh").write_text(exported(router).command)
    imported = sim.import_deployment(tmp_path / "serve.sh").scenario
    assert imported.to_dict()["serving"]["routing"] == router


@pytest.mark.usefixtures("rough_search")
def test_export_says_how_to_export_the_recommendation_and_that_works(cli, tmp_path):
    scenario = documents({"workload.rate": 1.5, "policies": ["hbm", "load"]})
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(scenario.to_dict()))
    assert "recommended.yaml" in cli("export", "mine.yaml").stderr
    decision = cli("run", "mine.yaml", "--no-stress", "--out", "out", "--json")["decision"]
    recommended = sim.load_scenario(decision["recommended"]["scenario"])
    assert cli("export", "out/recommended.yaml", "--json") == sim.export(recommended).to_dict()
