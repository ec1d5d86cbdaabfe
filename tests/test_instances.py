"""Instances that are rented whole, stores that are sold in steps, and the changes that buy
nothing.
"""

from itertools import product

import pytest
from pytest import approx

import sim
from sim.inputs.spec import catalog
from sim.inputs.spec.terms import load_terms
from sim.simulator.physics.packing import nodes_for
from tests.advice import decide
from tests.toy import DOCUMENTS, HARDWARE, PRICE, at_load, documents

GIB = 2**30
NODE = HARDWARE | {
    "accelerators_per_node": 2,
    "host_memory": {"capacity": "200 GB"},
    "price": {"usd_per_node_hour": 10},
}
BUSY = {"workload.rate": 2, "policies": ["hbm", "load"]}


def bill(changes):
    scenario = sim.load_scenario(
        "starter", {"policies": ["load"], "workload.requests": 20, "warmup": 0} | changes
    )
    return at_load(scenario, stress=False).policies["load"]


@pytest.mark.parametrize(("replicas", "nodes"), [(1, 1), (2, 1), (3, 2)])
def test_an_instance_is_billed_by_the_node_and_its_memory_and_drives_cost_nothing(replicas, nodes):
    figures = bill(
        {
            "hardware": "aws-p5",
            "serving.replicas": replicas,
            "cache.tiers": {"dram": {}, "nvme": {}},
        }
    )
    assert figures["usd_per_hour"] == approx(55.04 * nodes)
    assert figures["tiers"]["dram"]["capacity_bytes"] == approx(replicas * 0.7 * 1024 * GIB)


def test_packing_takes_the_nodes_that_placing_each_replica_takes():
    for large, small, count, other in product((3, 4, 6, 8, 12), (1, 2, 3), (1, 2, 5), (0, 1, 4, 9)):
        free = []
        for size in [large] * count + [small] * other:
            if (node := next((i for i, room in enumerate(free) if room >= size), None)) is None:
                free += [0] * ((size - 1) // 8) + [-size % 8]
            else:
                free[node] -= size
        assert nodes_for([(other, small), (count, large)], 8) == len(free)


def test_a_quote_is_a_few_lines_and_either_price_can_be_changed():
    quote = catalog.load_hardware(
        {"base": "a100-80gb", "name": "mine", "price": {"usd_per_node_hour": 16}}
    )
    scenario = sim.load_scenario("starter", {"hardware": quote.to_dict()})
    assert (quote.price.usd_per_hour, quote.price.whole_nodes, scenario.serving.max_num_seqs) == (
        2,
        True,
        256,
    )
    for key, usd in (("usd_per_hour", 3), ("usd_per_node_hour", 24)):
        changed = sim.load_scenario("starter", {"hardware": "aws-p5", f"hardware.price.{key}": usd})
        assert changed.hardware.price.usd_per_hour == 3 and changed.hardware.price.whole_nodes


def test_every_instance_and_store_loads_and_names_its_source():
    for name in catalog.names(catalog.INSTANCES):
        hardware = catalog.load_hardware(name)
        assert "2026" in hardware.price.source and hardware.price.whole_nodes
        assert (
            hardware.price.usd_per_hour
            >= catalog.load_hardware(hardware.device).price.usd_per_hour - 0.005
        )
    for name in catalog.names(catalog.STORES):
        assert (
            "2026"
            in sim.load_scenario("starter", {"cache.tiers.shared": name})
            .cache.tiers["shared"]
            .source
        )


@pytest.mark.parametrize(("wanted", "steps"), [("1 TB", 1), ("9000 GiB", 1), ("20 TB", 3)])
def test_a_store_comes_in_steps_and_its_rate_follows_its_size(wanted, steps):
    store = {"cache.tiers": {"remote": {"base": "gcp-lustre-1000", "capacity": wanted}}}
    assert bill(store)["tiers"]["remote"]["usd_per_hour"] * 730 == approx(5400 * steps)
    resolved = sim.load_scenario(sim.load_scenario("starter", store).to_dict())
    assert resolved.cache.tiers["remote"].read_bytes_per_s == approx(8.789e9 * steps, rel=1e-3)
    larger = resolved.with_overrides({"cache.tiers.remote.capacity": "36000 GiB"})
    assert larger.cache.tiers["remote"].read_bytes_per_s == approx(4 * 8.789e9, rel=1e-3)


def test_fees_follow_the_bytes_and_the_chunks():
    fees = {
        "usd_per_gb_month": 0,
        "usd_per_gb_read": 1e-4,
        "usd_per_gb_written": 2e-4,
        "usd_per_million_reads": 3,
    }
    scenario = documents(
        {"policies": ["load"], "warmup": 0}
        | {f"cache.tiers.dram.{key}": usd for key, usd in fees.items()}
    )
    figures = at_load(scenario, stress=False).policies["load"]
    used = figures["tiers"]["dram"]
    # A block is 10 MB.
    usd = used["read_bytes"] * (1e-4 / 1e9 + 3e-6 / 1e7) + used["written_bytes"] * 2e-4 / 1e9
    assert used["usd_per_hour"] * figures["duration_s"] / 3600 == approx(usd)


@pytest.mark.usefixtures("rough_search")
def test_a_decision_on_an_instance_is_whole_nodes_and_a_free_tier_leaves_the_system_some_memory():
    result = sim.run(documents(BUSY | {"hardware": NODE, PRICE: None}), stress=False, jobs=1)
    decision = result.decision
    for option in decision["options"].values():
        assert option["usd_per_month"] == approx(option["nodes"] * 7300) and option["nodes"] == -(
            -option["replicas"] // 2
        )
    assert decision["recommended"]["tiers"] == {"dram": 70e9}  # of the replica's 100 GB
    assert decision["saves_usd_per_month"] == approx(7300)
    assert all(
        step["usd_per_month"] % 7300 == approx(0) for step in result.to_dict()["staircase"]["hbm"]
    )
    assert any("own or have reserved" in reason for reason in result.verdict.reasons)


@pytest.mark.usefixtures("rough_search")
def test_the_nodes_own_memory_is_tried_before_a_store():
    store = {
        "cache.tiers": {"remote": {"capacity": "60 GB", "usd_per_month": 900}},
        "hardware": NODE,
    }
    result = sim.run(documents(BUSY | store), stress=False, jobs=1)
    assert result.decision["with_node_memory"]["option"]["usd_per_month"] == approx(7300)
    assert "The node's own memory does as well" in result.verdict.text


@pytest.mark.usefixtures("rough_search")
def test_advice_to_use_the_nodes_memory_can_be_followed_where_no_policy_loads():
    scenario = documents(BUSY | {"hardware": NODE, "cache.tiers": {}, "policies": ["hbm"]})
    advice = sim.run(scenario, stress=False, jobs=1).decision["with_node_memory"]

    followed = sim.run(scenario.with_overrides(advice["change"]), stress=False, jobs=1).decision

    assert followed["recommended"]["usd_per_month"] == advice["option"]["usd_per_month"]


@pytest.mark.usefixtures("rough_search")
@pytest.mark.parametrize(
    ("changes", "change", "said"),
    [
        (
            {"serving.kv_capacity_tokens": 24_000, "workload.rate": 1.2},
            {"serving.kv_dtype": "fp8", "serving.kv_capacity_tokens": 48_000},
            "8-bit KV does as well",
        ),
        (
            {
                "serving.kv_capacity_tokens": 24_000,
                "serving.kv_dtype": "fp8",
                "serving.routing": "round_robin",
                "workload.rate": 3,
                PRICE: 200,
            },
            {"serving.routing": {"kind": "llm_d_affinity", "tier_index": True}},
            "The router `llm_d_affinity`",
        ),
    ],
)
@pytest.mark.compiled_only
def test_a_free_change_is_named_where_it_does_as_well_and_can_be_followed(changes, change, said):
    scenario = documents(BUSY | changes, DOCUMENTS)
    result = sim.run(scenario, stress=False, jobs=1)
    (found,) = result.decision["alternatives"]
    assert (
        found["change"] == change and said in result.verdict.text and found["option"]["tiers"] == {}
    )
    assert (
        ("may lower the quality" in result.verdict.text)
        is found["may_lower_quality"]
        is ("8-bit" in said)
    )
    followed = sim.run(scenario.with_overrides(change), stress=False, jobs=1).decision[
        "without_tiers"
    ]
    assert (
        followed["usd_per_month"]
        == found["option"]["usd_per_month"]
        < result.decision["without_tiers"]["usd_per_month"]
    )


@pytest.mark.parametrize(
    ("day", "usd"), [("2026-11-30", 1.25), ("2026-12-25", 0.75), ("2027-01-01", 1.5)]
)
def test_listed_prices_are_those_of_the_terms_own_date(tmp_path, day, usd):
    path = tmp_path / "mine.yaml"
    path.write_text(f"date: {day}\nprices_of: google/gemini-2.5-pro\nlifetimes: [{{ttl: 5 min}}]")
    assert load_terms(path).input_usd_per_million == usd


def test_undated_terms_get_the_newest_listed_prices(tmp_path):
    rest = "prices_of: google/gemini-2.5-pro\nlifetimes: [{ttl: 5 min}]"
    (tmp_path / "undated.yaml").write_text(rest)
    (tmp_path / "far.yaml").write_text(f"date: 2999-01-01\n{rest}")
    undated = load_terms(tmp_path / "undated.yaml")
    assert undated.input_usd_per_million == load_terms(tmp_path / "far.yaml").input_usd_per_million


def test_a_providers_prices_come_from_the_library_unless_the_file_has_its_own(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "prices_of: anthropic/claude-sonnet-4-0\nread: 0.2\nlifetimes: [{ttl: 5 min}]"
    )
    terms = load_terms(tmp_path / "mine.yaml")
    assert (terms.input_usd_per_million, terms.read, terms.lifetimes[0].write) == (3, 0.2, 1.25)
    (tmp_path / "mine.yaml").write_text("prices_of: anthropic/none")
    with pytest.raises(sim.InputError, match="genai-prices has no 'anthropic/none'"):
        load_terms(tmp_path / "mine.yaml")


def test_a_pool_of_the_engines_memory_is_bounded_and_priced_as_host_memory():
    changes = {"hardware": "aws-g6e-xlarge", "model": "llama-3.1-8b", "serving.tensor_parallel": 1}
    changes |= {"serving.replicas": 1, "cache": {"connector": "mooncake", "tiers": {"remote": {}}}}
    scenario = sim.load_scenario("starter", changes)
    pool = scenario.cache.tiers["remote"]
    assert pool.capacity_bytes < 32 * 2**30
    assert pool.comes_with_node
    too_large = scenario.with_overrides({"cache.tiers.remote.capacity": "350 GB"})
    few = {"workload.requests": 5, "warmup": 0}
    warnings = at_load(too_large.with_overrides(few), stress=False).warnings
    assert any("host memory (350 GB) are larger" in text for text in warnings)


@pytest.mark.usefixtures("rough_search")
def test_a_disk_with_a_price_of_its_own_is_not_bounded_by_the_nodes_drive():
    node = NODE | {"nvme": {"capacity": "10 GB", "read_bandwidth": "100 GB/s"}}
    tiers = {"nvme": {"capacity": "100 GB", "usd_per_month": 200, "read_bandwidth": "100 GB/s"}}
    decision = decide(documents(BUSY | {"hardware": node, "cache.tiers": tiers}))
    assert decision["recommended"]["tiers"] == {"nvme": 100e9}
