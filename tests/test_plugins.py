"""Plug-ins: routers, eviction rules and restore policies from outside the package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sim
from sim.interfaces.report.text import to_yaml
from sim.simulator.policy.registry import ROUTERS
from tests.conftest import ROOT
from tests.toy import at_load, play, scenario, script

EXAMPLES = ROOT / "examples"
STICKY_FILE = EXAMPLES / "sticky_router.py"
STICKY_SETTING = {"serving.routing": {"kind": "sticky", "slack": 1}}
STICKY_FLAGS = ["--plugin", "mine.py", "--set", "serving.routing={kind: sticky, slack: 1}"]


def three_replicas():
    """Return the settings of a small fleet, whose hit rate depends on its router."""
    workload = {
        "kind": "shared_prefix",
        "prefixes": 30,
        "prefix_tokens": 1000,
        "suffix_tokens": 10,
        "output_tokens": 2,
        "requests": 150,
        "rate": 2,
    }
    serving = {"serving.replicas": 3, "serving.kv_capacity_tokens": 8000}
    return scenario(workload, serving, policies=["recompute", "hbm"]).to_dict()


# A router in a file


@pytest.fixture
def user_files(tmp_path, monkeypatch):
    """Work in a folder that has the scenario as s.yaml and the example router as mine.py."""
    monkeypatch.chdir(tmp_path)
    Path("s.yaml").write_text(to_yaml(three_replicas()))
    shutil.copy(STICKY_FILE, "mine.py")


@pytest.fixture
def sticky_figures(cli, user_files):
    """The figures behind the example router, from a run in this process."""
    return cli("run", "s.yaml", *STICKY_FLAGS, "--no-capacity", "--json", "--jobs", 1)["policies"]


def test_a_router_in_a_file_changes_the_figures(cli, sticky_figures):
    built_in_figures = cli("run", "s.yaml", "--no-capacity", "--json")["policies"]

    assert sticky_figures != built_in_figures


def test_a_router_in_a_file_reaches_worker_processes(cli, sticky_figures):
    sweep = cli("sweep", "s.yaml", *STICKY_FLAGS, "--vary", "seed=0,1", "--jobs", 2, "--json")

    assert sweep["points"][0]["policies"] == sticky_figures


def test_a_saved_sweep_is_plotted_again_without_its_plug_in(cli, sticky_figures):
    cli("sweep", "s.yaml", *STICKY_FLAGS, "--vary", "seed=0,1", "--jobs", 1, "--out", "grid")
    Path("mine.py").unlink()

    replotted = cli("sweep", "--replot", "grid", "--json")

    assert replotted["points"][0]["policies"] == sticky_figures


def test_a_router_reaches_a_cluster_that_lacks_its_file(sticky_figures):
    distributed = pytest.importorskip("distributed")
    with_router = sim.load_scenario("s.yaml", STICKY_SETTING, plugins=["mine.py"])
    Path("mine.py").unlink()

    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        sweep = sim.sweep(with_router, {"seed": [0, 1]}, scheduler=cluster.scheduler_address)
        run = at_load(with_router, scheduler=cluster.scheduler_address)

    assert sweep.points[0]["policies"] == sticky_figures
    assert run.policies == sticky_figures


def sweep_hit_rate(cli, *, fresh=False):
    """Run behind the router in mine.py, and keep the runs in the folder `kept`."""
    router = ["--plugin", "mine.py", "--set", "serving.routing=sticky"]
    sweep = cli(
        "sweep", "s.yaml", *router, "--vary", "seed=0", "--keep", "kept", "--json", fresh=fresh
    )
    return sweep["points"][0]["policies"]["hbm"]["hit_rate"]


def count_kept_runs():
    return len(list(Path("kept").iterdir()))


def test_another_process_reuses_the_kept_runs_of_a_plug_in(cli, user_files):
    first_hit_rate = sweep_hit_rate(cli)
    first_runs = count_kept_runs()

    second_hit_rate = sweep_hit_rate(cli, fresh=True)

    assert second_hit_rate == first_hit_rate
    assert count_kept_runs() == first_runs


def test_kept_runs_are_made_again_once_the_plug_in_is_edited(cli, user_files):
    first_hit_rate = sweep_hit_rate(cli)
    first_runs = count_kept_runs()

    avoids_hits = STICKY_FILE.read_text().replace("return max(", "return min(")
    Path("mine.py").write_text(avoids_hits)
    second_hit_rate = sweep_hit_rate(cli)

    assert second_hit_rate < first_hit_rate
    assert count_kept_runs() == 2 * first_runs


def test_an_installed_plug_in_needs_no_flag(tmp_path):
    shutil.copy(STICKY_FILE, tmp_path)
    package = tmp_path / "routers-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: routers\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[kvworth.plugins]\nsticky = sticky_router:Sticky\n")
    settings = three_replicas()
    settings["serving"]["routing"] = "sticky"
    (tmp_path / "s.yaml").write_text(to_yaml(settings))

    command = [sys.executable, "-m", "sim", "run", "s.yaml", "--no-capacity", "--json"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout

    from_file = at_load(sim.load_scenario(tmp_path / "s.yaml", plugins=[STICKY_FILE]))
    assert json.loads(printed)["policies"] == from_file.policies


@pytest.mark.parametrize("name", ["evil.py", "evil", "evil:Router", "evil.Router"])
def test_a_scenario_alone_imports_nothing(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "evil.py").write_text("open('ran', 'w').close()")

    with pytest.raises(sim.InputError, match="--plugin"):
        sim.load_scenario(three_replicas(), {"serving.routing": name})

    assert not (tmp_path / "ran").exists()


# A router as a class


def router_that_returns(replica):
    class Always(sim.Router):
        def choose(self, request, fleet):
            return replica

    return Always


def test_a_class_replaces_the_built_in_router_of_its_name(tmp_path):
    def replicas_used(plugins):
        """All the runs share one store, so a stale kept run would show."""
        with_plugins = sim.load_scenario(three_replicas(), plugins=plugins)
        result = at_load(with_plugins, jobs=2, keep=tmp_path, stress=False)
        return set(result.requests.replica)

    assert replicas_used({}) == {0, 1, 2}
    assert replicas_used({"prefix_aware": router_that_returns(1)}) == {1}
    assert replicas_used({"prefix_aware": router_that_returns(np.int64(2))}) == {2}


def test_the_table_of_built_in_routers_is_read_only():
    with pytest.raises(TypeError):
        ROUTERS["prefix_aware"] = router_that_returns(1)


@pytest.mark.parametrize(
    ("changes", "plugins", "message"),
    [
        ({"serving.routing": "stiky"}, ["sticky_router.py"], "did you mean 'sticky'"),
        (
            {"serving.routing": {"kind": "sticky", "slak": 1}},
            ["sticky_router.py"],
            "routing.slak: not an option",
        ),
        ({"cache.eviction": "sticky"}, ["sticky_router.py"], "router, not eviction rule"),
        ({"serving.routing.slack": 1}, [], "'prefix_aware' takes no options"),
        ({}, ["nothing.py"], "cannot load it"),
        ({}, [int], "is not a subclass"),
        ({"serving.routing": "always"}, [router_that_returns(3)], "the router returned 3"),
    ],
)
def test_the_error_for_a_wrong_plug_in_names_its_cause(monkeypatch, changes, plugins, message):
    monkeypatch.chdir(EXAMPLES)

    with pytest.raises(sim.InputError, match=message):
        at_load(sim.load_scenario(three_replicas(), changes, plugins=plugins))


# Eviction rules and restore policies. Each letter of a scripted prompt is 500 tokens.


@pytest.mark.parametrize(("protected_from_uses", "hits"), [(2, 2), (3, 1)])
def test_the_eviction_example_protects_what_was_used_again(tmp_path, protected_from_uses, hits):
    # HBM caches two prompts, so C evicts either A, which has had two uses, or B.
    workload = script(tmp_path, (0, "A"), (10, "A"), (20, "B"), (30, "C"), (40, "A"))
    serving = {"serving.block_size": 500, "serving.kv_capacity_tokens": 1500}
    settings = scenario(workload, serving, policies=["hbm"]).to_dict()
    rule = {"cache.eviction": {"kind": "once_first", "uses": protected_from_uses}}
    with_rule = sim.load_scenario(settings, rule, plugins=[EXAMPLES / "once_first_eviction.py"])

    rows = at_load(with_rule).requests

    assert rows.hbm_tokens.sum() == 500 * hits


def test_an_eviction_rule_is_told_of_every_change_to_the_cache(tmp_path):
    events = []

    class Listening(sim.RankedEviction):
        def rank(self, node, uses):
            return 0

        def inserted(self, node):
            events.append(("inserted", node.tokens))

        def removed(self, node):
            super().removed(node)
            events.append(("removed", node.tokens))

    workload = script(tmp_path, (0, "AA"), (9, "BB"))
    settings = scenario(workload, {"serving.kv_capacity_tokens": 1001}, policies=["hbm"]).to_dict()
    with_rule = sim.load_scenario(settings, {"cache.eviction": "listening"}, plugins=[Listening])

    at_load(with_rule, jobs=1)

    assert events == [("inserted", 1000), ("removed", 1000), ("inserted", 1000)]


@pytest.mark.parametrize(("min_tokens", "loaded_tokens"), [(1000, 1000), (1001, 0)])
def test_the_policy_example_loads_from_its_threshold(tmp_path, min_tokens, loaded_tokens):
    # HBM holds one prompt, so the last request finds its 1,000 tokens only in the tier.
    workload = script(tmp_path, (0, "AA"), (10, "BB"), (20, "AA"))
    serving = {"serving.kv_capacity_tokens": 1001}
    settings = scenario(workload, serving, cache={"tiers": {"dram": {}}}).to_dict()
    policy = {"policies": [{"kind": "threshold", "options": {"min_tokens": min_tokens}}]}
    with_policy = sim.load_scenario(settings, policy, plugins=[EXAMPLES / "threshold_policy.py"])

    rows = at_load(with_policy).requests

    assert rows.dram_tokens[2] == loaded_tokens
    assert rows.declined_tokens[2] == 1000 - loaded_tokens


# Policies that bring their own tiers

# HBM holds one prompt. Each has 1 GB of KV, so only a larger tier still has the first at the end.
RETURN_AFTER_TWO_OTHERS = [(0, "AA"), (10, "BB"), (20, "CC"), (30, "AA")]


@pytest.fixture(scope="module")
def own_tiers_run(tmp_path_factory):
    tiers_by_policy = {
        "small": {"dram": {"capacity": "1 GB"}},
        "big": {"dram": {"capacity": "9 GB"}},
        "far": {"remote": {}},
    }
    policies = [
        {"name": name, "kind": "load", "cache": {"tiers": tiers}}
        for name, tiers in tiers_by_policy.items()
    ]
    workload = script(tmp_path_factory.mktemp("trace"), *RETURN_AFTER_TWO_OTHERS)
    return at_load(scenario(workload, {"serving.kv_capacity_tokens": 1010}, policies=policies))


def test_each_policy_loads_from_its_own_tiers(own_tiers_run):
    figures = own_tiers_run.policies

    assert figures["small"]["tokens"]["dram"] == 0
    assert figures["big"]["tokens"]["dram"] == 1000
    assert figures["far"]["tokens"]["dram"] == 0
    assert figures["far"]["tokens"]["remote"] == 1000
    assert own_tiers_run.requests.remote_tokens.sum() == 1000


@pytest.mark.parametrize(("policy", "capacity"), [("small", "1 GB"), ("big", "9 GB")])
def test_a_policy_with_its_own_tier_equals_a_separate_run(
    tmp_path, own_tiers_run, policy, capacity
):
    _, separate = play(tmp_path, RETURN_AFTER_TWO_OTHERS, tier={"capacity": capacity})

    assert own_tiers_run.policies[policy]["ttft_s"] == separate["ttft_s"]
    assert own_tiers_run.policies[policy]["usd"] == separate["usd"]


def test_policies_with_their_own_tiers_survive_a_round_trip(own_tiers_run):
    settings = own_tiers_run.scenario.to_dict()

    assert sim.load_scenario(settings).to_dict() == settings


def test_breakeven_without_a_scenario_loads_the_plug_in_that_a_setting_names(cli):
    hardware = ["--model", "llama-3.1-8b", "--hardware", "h100-sxm"]
    routing = ["--plugin", STICKY_FILE, "--set", "serving.routing=sticky"]

    assert cli("breakeven", *hardware, *routing, "--json")["prefixes"]
