"""`export` writes the configuration of the router, so that the advice can be deployed."""

import shlex

import pytest
import yaml
from pytest import approx

import sim
from tests.toy import documents


def export_with(router, overrides=None):
    overrides = {"serving.routing": router, **(overrides or {})}
    return sim.export(sim.load_scenario("llama70b_h100", overrides))


def endpoint_picker_config(router):
    """Return the exported configuration of llm-d's router, which it calls the endpoint picker."""
    return yaml.safe_load(export_with(router).files["endpoint-picker.yaml"])


@pytest.mark.parametrize("router", ["llm_d", "sglang", "random"])
def test_a_router_with_its_own_defaults_needs_no_file(router):
    assert export_with(router).files == {}


def test_a_single_replica_needs_no_router():
    assert export_with(router=None, overrides={"serving.replicas": 1}).files == {}


def test_the_default_router_is_exported_with_its_setting():
    command = shlex.split(export_with(router=None).files["router.sh"])

    assert command[2:] == [
        "dynamo.frontend",
        "--router-mode",
        "kv",
        "--router-prefill-load-scale",
        "4",
    ]


def test_sglangs_router_is_exported_with_the_options_that_were_changed():
    command = shlex.split(export_with({"kind": "sglang", "threshold": 0.5}).files["router.sh"])

    assert command[3:] == ["--policy", "cache_aware", "--cache-threshold", "0.5"]


@pytest.mark.parametrize("kind", ["llm_d", "llm_d_affinity"])
def test_the_routers_index_of_a_tier_is_as_large_as_the_tier(kind):
    tier_bytes = 500e9
    kv_bytes_per_token = 327_680  # of Llama 70B

    plugins = endpoint_picker_config({"kind": kind, "tier_index": True})["plugins"]

    all_parameters = [plugin.get("parameters", {}) for plugin in plugins]
    (index,) = [parameters for parameters in all_parameters if parameters.get("autoTune") is False]
    indexed_tokens = index["lruCapacityPerServer"] * index["blockSizeTokens"]
    assert indexed_tokens == approx(tier_bytes / kv_bytes_per_token, rel=1e-3)


@pytest.mark.parametrize(
    "router",
    [
        {"kind": "llm_d", "tier_index": True, "no_hit": 2, "flow_control": True},
        {"kind": "llm_d", "index": "precise", "kv": 0},
        {"kind": "llm_d_affinity", "index": "precise", "max_wait": "2 s"},
    ],
)
def test_an_endpoint_picker_refers_only_to_plug_ins_that_it_lists(router):
    config = endpoint_picker_config(router)

    listed_names = {plugin.get("name", plugin["type"]) for plugin in config["plugins"]}
    (profile,) = config["schedulingProfiles"]
    for reference in profile["plugins"]:
        assert reference["pluginRef"] in listed_names
    for plugin in config["plugins"]:
        producer = plugin.get("parameters", {}).get("prefixMatchInfoProducerName")
        if producer:
            assert producer in listed_names


def test_importing_an_export_restores_the_routers_options(tmp_path):
    router = {"kind": "llm_d_affinity", "tier_index": True, "threshold": 0.5}
    (tmp_path / "serve.sh").write_text(export_with(router).command)

    imported = sim.import_deployment(tmp_path / "serve.sh").scenario

    assert imported.to_dict()["serving"]["routing"] == router


@pytest.fixture
def scenario_file(tmp_path):
    scenario = documents({"workload.rate": 1.5, "policies": ["hbm", "load"]})
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(scenario.to_dict()))
    return "mine.yaml"


def test_export_says_how_to_export_the_recommendation(cli, scenario_file):
    assert "recommended.yaml" in cli("export", scenario_file).stderr


@pytest.mark.usefixtures("rough_search")
def test_the_file_that_run_writes_exports_the_recommendation(cli, scenario_file):
    decision = cli("run", scenario_file, "--no-stress", "--out", "out", "--json")["decision"]

    exported = cli("export", "out/recommended.yaml", "--json")

    recommended = sim.load_scenario(decision["recommended"]["scenario"])
    assert exported == sim.export(recommended).to_dict()
