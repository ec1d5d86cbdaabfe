"""Routers, eviction rules and restore policies from outside the package."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import sim
from sim.interfaces.report.text import to_yaml
from sim.simulator.policy.registry import ROUTERS
from tests.conftest import ROOT
from tests.toy import at_load, play, scenario, script

EXAMPLES = ROOT / "examples"
PREFIXES = {
    "kind": "shared_prefix",
    "prefixes": 30,
    "prefix_tokens": 1000,
    "suffix_tokens": 10,
    "output_tokens": 2,
    "requests": 150,
    "rate": 2,
}
STICKY = {"serving.routing": {"kind": "sticky", "slack": 1}}


def fleet():
    changes = {"serving.replicas": 3, "serving.kv_capacity_tokens": 8000}
    return scenario(PREFIXES, changes, policies=["recompute", "hbm"]).to_dict()


def test_a_router_in_a_file_gives_the_same_figures_in_a_run_in_workers_and_on_a_cluster(
    cli, tmp_path
):
    distributed = pytest.importorskip("distributed")
    shutil.copy(EXAMPLES / "sticky_router.py", "mine.py")
    (tmp_path / "s.yaml").write_text(to_yaml(fleet()))
    given = [
        "s.yaml",
        "--plugin",
        "mine.py",
        "--set",
        "serving.routing={kind: sticky, slack: 1}",
        "--json",
    ]
    ran = cli("run", "--no-capacity", *given, "--jobs", 1)["policies"]
    assert ran != cli("run", "--no-capacity", "s.yaml", "--json")["policies"]
    assert (
        cli("sweep", *given, "--vary", "seed=0,1", "--jobs", 2, "--out", "grid")["points"][0][
            "policies"
        ]
        == ran
    )
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster:
        mine = sim.load_scenario("s.yaml", STICKY, plugins=["mine.py"])
        (tmp_path / "mine.py").unlink()
        assert (
            sim.sweep(mine, {"seed": [0, 1]}, scheduler=cluster.scheduler_address).points[0][
                "policies"
            ]
            == ran
        )
        assert at_load(mine, scheduler=cluster.scheduler_address).policies == ran
    # Without the plug-in.
    assert cli("sweep", "--replot", "grid", "--json")["points"][0]["policies"] == ran


def always(number):
    class Always(sim.Router):
        def choose(self, request, fleet):
            return number

    return Always


def test_a_class_replaces_a_built_in_router_in_workers_and_in_kept_runs(tmp_path):
    def replicas_used(plugins):
        result = at_load(
            sim.load_scenario(fleet(), plugins=plugins), jobs=2, keep=tmp_path, stress=False
        )
        return set(result.requests.replica)

    assert [
        replicas_used(plugins)
        for plugins in ({}, {"prefix_aware": always(1)}, {"prefix_aware": always(np.int64(2))})
    ] == [
        {0, 1, 2},
        {1},
        {2},
    ]
    with pytest.raises(TypeError):
        ROUTERS["prefix_aware"] = always(1)


def test_kept_runs_are_reused_by_another_process_until_the_plug_in_is_edited(cli, tmp_path):
    source = (EXAMPLES / "sticky_router.py").read_text()
    (tmp_path / "s.yaml").write_text(to_yaml(fleet()))

    def sweep(code, fresh):
        (tmp_path / "mine.py").write_text(code)
        given = [
            "--plugin",
            "mine.py",
            "--set",
            "serving.routing=sticky",
            "--vary",
            "seed=0",
            "--keep",
            "kept",
        ]
        hits = cli("sweep", "s.yaml", *given, "--json", fresh=fresh)["points"][0]["policies"][
            "hbm"
        ]["hit_rate"]
        return hits, len(list((tmp_path / "kept").iterdir()))

    first = sweep(source, fresh=False)
    assert sweep(source, fresh=True) == first
    hits, files = sweep(source.replace("return max(", "return min("), fresh=False)
    assert hits < first[0] and files == 2 * first[1]


def test_an_installed_plug_in_needs_no_flag(tmp_path):
    shutil.copy(EXAMPLES / "sticky_router.py", tmp_path)
    (tmp_path / "routers-1.0.dist-info").mkdir()
    (tmp_path / "routers-1.0.dist-info" / "METADATA").write_text("Name: routers\nVersion: 1.0\n")
    (tmp_path / "routers-1.0.dist-info" / "entry_points.txt").write_text(
        "[kvworth.plugins]\nsticky = sticky_router:Sticky\n"
    )
    (tmp_path / "s.yaml").write_text(
        to_yaml(fleet() | {"serving": fleet()["serving"] | {"routing": "sticky"}})
    )
    command = [sys.executable, "-m", "sim", "run", "s.yaml", "--no-capacity", "--json"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    by_file = at_load(
        sim.load_scenario(tmp_path / "s.yaml", plugins=[EXAMPLES / "sticky_router.py"])
    )
    assert json.loads(printed)["policies"] == by_file.policies


@pytest.mark.parametrize("name", ["evil.py", "evil", "evil:Router", "evil.Router"])
def test_a_scenario_alone_imports_nothing(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "evil.py").write_text("open('ran', 'w').close()")
    with pytest.raises(sim.InputError, match="--plugin"):
        sim.load_scenario(fleet(), {"serving.routing": name})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("uses", "hits"), [(2, 2), (3, 1)])
def test_the_eviction_example_protects_what_was_used_again(tmp_path, uses, hits):
    requests = script(tmp_path, *[(10 * i, letter) for i, letter in enumerate("AABCA")])
    data = scenario(
        requests, {"serving.block_size": 500, "serving.kv_capacity_tokens": 1500}, policies=["hbm"]
    ).to_dict()
    rule = {"cache.eviction": {"kind": "once_first", "uses": uses}}
    result = at_load(sim.load_scenario(data, rule, plugins=[EXAMPLES / "once_first_eviction.py"]))
    assert result.requests.hbm_tokens.sum() == 500 * hits


def test_an_eviction_rule_hears_of_every_node_that_enters_and_leaves(tmp_path):
    heard = []

    class Listening(sim.RankedEviction):
        def rank(self, node, uses):
            return 0

        def inserted(self, node):
            heard.append(+node.tokens)

        def removed(self, node):
            super().removed(node)
            heard.append(-node.tokens)

    data = scenario(
        script(tmp_path, (0, "AA"), (9, "BB")),
        {"serving.kv_capacity_tokens": 1001},
        policies=["hbm"],
    )
    at_load(
        sim.load_scenario(data.to_dict(), {"cache.eviction": "listening"}, plugins=[Listening]),
        jobs=1,
    )
    assert heard == [1000, -1000, 1000]


@pytest.mark.parametrize(("min_tokens", "loaded"), [(1000, 1000), (1001, 0)])
def test_the_policy_example_loads_from_its_threshold(tmp_path, min_tokens, loaded):
    requests = script(tmp_path, (0, "AA"), (10, "BB"), (20, "AA"))
    data = scenario(
        requests, {"serving.kv_capacity_tokens": 1001}, cache={"tiers": {"dram": {}}}
    ).to_dict()
    policies = {"policies": [{"kind": "threshold", "options": {"min_tokens": min_tokens}}]}
    rows = at_load(
        sim.load_scenario(data, policies, plugins=[EXAMPLES / "threshold_policy.py"])
    ).requests
    assert (rows.dram_tokens[2], rows.declined_tokens[2]) == (loaded, 1000 - loaded)


@pytest.mark.parametrize(
    ("changes", "plugins", "words"),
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
        ({"serving.routing": "always"}, [always(3)], "the router returned 3"),
    ],
)
def test_a_wrong_plug_in_names_its_cause(monkeypatch, changes, plugins, words):
    monkeypatch.chdir(EXAMPLES)
    with pytest.raises(sim.InputError, match=words):
        at_load(sim.load_scenario(fleet(), changes, plugins=plugins))


def test_policies_with_their_own_tiers_equal_separate_runs(tmp_path):
    requests = [(0, "AA"), (10, "BB"), (20, "CC"), (30, "AA")]
    sizes = {"small": "1 GB", "big": "9 GB"}
    policies = [
        {"name": n, "kind": "load", "cache": {"tiers": {"dram": {"capacity": c}}}}
        for n, c in sizes.items()
    ]
    policies.append({"name": "far", "kind": "load", "cache": {"tiers": {"remote": {}}}})
    both = at_load(
        scenario(
            script(tmp_path, *requests), {"serving.kv_capacity_tokens": 1010}, policies=policies
        )
    )
    assert [metrics["tokens"]["dram"] for metrics in both.policies.values()] == [0, 1000, 0]
    assert both.policies["far"]["tokens"]["remote"] == both.requests.remote_tokens.sum() == 1000
    for name, capacity in sizes.items():
        alone = play(tmp_path, requests, tier={"capacity": capacity})[1]
        assert (both.policies[name]["ttft_s"], both.policies[name]["usd"]) == (
            alone["ttft_s"],
            alone["usd"],
        )
    assert sim.load_scenario(both.scenario.to_dict()).to_dict() == both.scenario.to_dict()
