"""Invariants over generated scenarios and request streams."""

from array import array
from collections import OrderedDict
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import sim
from sim.decision.runner.prepared import WorkloadCache
from sim.inputs.workload.request import Request
from sim.inputs.workload.traces.chains import Chains
from sim.simulator.cache.eviction import CacheView
from sim.simulator.cache.hbm import Allocation, HbmPool
from sim.simulator.cache.index import BlockIndex
from sim.simulator.cache.oracle import Oracle
from sim.simulator.cache.reuse import find_reuses
from sim.simulator.cache.tier import TierCache, size_of
from sim.simulator.cache.tree import build_paths, pieces_of
from sim.simulator.engine.log import Timeline
from sim.simulator.engine.simulation import Simulation
from sim.simulator.metrics.records import request_columns, source_names
from sim.simulator.physics.kv import KvLayout
from sim.simulator.policy.eviction import Lru

pick = st.sampled_from
RULES = ["lru", "lfu", "fifo", "s3fifo", "cost", "clairvoyant"]


def some(**options):
    return st.fixed_dictionaries({}, optional=options)


def tokens(low, high):
    return st.integers(low, high) | st.just({"dist": "uniform", "min": low, "max": high})


def workload(kind, **keys):
    arrivals = pick(
        [
            {"rate": 3},
            {"rate": 60},
            {"concurrency": 2},
            {"concurrency": 12},
            {"rate": 60, "max_in_flight": 5},
        ]
    )
    body = st.fixed_dictionaries({"kind": st.just(kind), "output_tokens": tokens(1, 150), **keys})
    return st.builds(lambda a, b: a | b, body, st.just({}) if kind == "batch" else arrivals)


WORKLOADS = st.one_of(
    workload(
        "shared_prefix",
        requests=st.just(40),
        prefixes=pick([1, 5, 12]),
        prefix_tokens=tokens(64, 1500),
        suffix_tokens=tokens(0, 300),
    ),
    workload(
        "chat",
        conversations=st.just(10),
        turns=tokens(1, 5),
        system_tokens=tokens(0, 400),
        user_tokens=tokens(1, 250),
        think_time=pick([0, 0.7]),
    ),
    workload(
        "chat",
        conversations=st.just(8),
        turns=tokens(1, 4),
        user_tokens=tokens(1, 400),
        lockstep=st.just(True),
    ),
    st.just(
        {
            "kind": "shared_prefix",
            "prefixes": 4,
            "prompts_per_prefix": 3,
            "order": "shuffled",
            "prefix_tokens": 1024,
            "suffix_tokens": 256,
            "output_tokens": 20,
            "stages": [{"rate": 20, "duration": 1}, {"concurrency": 5, "requests": 20}],
        }
    ),
    workload(
        "agent",
        tasks=st.just(5),
        steps=st.just(5),
        tool_tokens=tokens(1, 300),
        fan_out=st.just(3),
        fan_out_every=st.just(2),
        compact_at_tokens=pick([0, 600]),
    ),
    workload("rag", requests=st.just(40), documents=st.just(6), document_tokens=tokens(50, 500)),
    workload(
        "batch",
        core_tokens=tokens(0, 900),
        items=st.just(10),
        item_tokens=tokens(1, 900),
        questions=st.just(3),
    ),
)
PLACEMENTS = [
    {},
    {"placement": "exclusive"},
    {"write": "back"},
    {"in_place": True, "scope": "replica"},
    {"banks": {"count": 3, "switch_time": 0.011}},
]
TIERS = st.builds(
    lambda a, b: a | b,
    some(
        capacity=pick(["0 B", "90 MB", "1 GB", "unlimited"]),
        scope=pick(["replica", "node", "cluster"]),
        read_bandwidth=pick(["300 MB/s", "7 GB/s"]),
        write_bandwidth=pick(["130 MB/s", "9 GB/s"]),
        admission=st.just("second_use"),
        eviction=pick(RULES),
        ttl=st.just(1.3),
        write_backlog=st.just(0.2),
        copy_bandwidth=st.just("41 GB/s"),
        write_buffer=st.just({"capacity": "300 MB"}),
        compression=pick(
            [
                {"ratio": 2, "decode_bandwidth": "3 GB/s"},
                {"ratio": 4, "lossy": True, "residual": {"ratio": 2}},
            ]
        ),
    ),
    pick(PLACEMENTS),
)
PROGRESSIVE = {
    "dram": {"compression": {"ratio": 4, "lossy": True, "residual": {"ratio": 2, "tier": "nvme"}}},
    "nvme": {"capacity": "200 MB"},
}
EXPERTS = {"count": 4, "active": 2, "intermediate_size": 2048, "layers": 8}
MODELS = [
    {},
    {},
    {"sliding_window": 300},
    {"sliding_window": 128, "window_layers": 16, "shared_kv_layers": 4},
    {"recurrent": {"layers": 16, "state": "200 kB", "parameters": 1000}},
    {"attention": [{"layers": 32, "indexer": {"heads": 4, "dim": 64, "top_k": 400}}]},
    {
        "attention": [
            {"layers": 8, "window": 128},
            {
                "layers": 24,
                "window": 128,
                "compression": 2,
                "indexer": {"heads": 4, "dim": 64, "top_k": 300},
            },
        ]
    },
]
LOADERS = st.builds(
    lambda kind, options: {"kind": kind, **options},
    pick(["load", "adaptive", "hybrid"]),
    some(
        prefetch=st.just(True),
        lookahead=st.just(0.37),
        overlap=st.just(True),
        peers=st.just(True),
        read_residual=st.just(False),
    ),
)
SCENARIOS = st.fixed_dictionaries(
    {
        "model": pick(MODELS).map(
            lambda changes: {"base": "llama-3.1-8b", "experts": EXPERTS, **changes}
        ),
        "hardware": pick(
            [
                "h100-sxm",
                {
                    "base": "l40s",
                    "accelerators_per_node": 2,
                    "pcie": {"accelerators_per_switch": 2},
                },
            ]
        ),
        "serving": st.builds(
            lambda *parts: {key: value for part in parts for key, value in part.items()},
            pick(
                [
                    {},
                    {"replicas": 3},
                    {"replicas": 3, "prefill_replicas": 1},
                    {
                        "tensor_parallel": 2,
                        "data_parallel_attention": True,
                        "kv_capacity_tokens": 9000,
                    },
                    {"pipeline_parallel": 3},
                    {"expert_parallel": 2, "kv_capacity_tokens": 9000},
                    {
                        "replicas": 2,
                        "prefill": {
                            "replicas": 2,
                            "pipeline_parallel": 2,
                            "kv_capacity_tokens": 4000,
                        },
                    },
                ]
            ),
            some(
                block_size=pick([1, 64]),
                max_num_seqs=st.just(3),
                speculative=st.just({"tokens": 2, "acceptance": 0.6}),
                max_num_batched_tokens=st.just(300),
                routing=pick(
                    [
                        "random",
                        "least_loaded",
                        "llm_d",
                        "llm_d_affinity",
                        "dynamo",
                        "sglang",
                        {"kind": "llm_d", "index": "precise", "no_hit": 1},
                    ]
                ),
                engine=pick(["vllm", "vllm-2025", "sglang", "trtllm"]),
            ),
        ).map(lambda serving: {"kv_capacity_tokens": 3300, "checkpoint_tokens": 256} | serving),
        "cache": st.fixed_dictionaries(
            {
                "eviction": pick(RULES),
                "tiers": some(dram=TIERS, nvme=TIERS, remote=TIERS) | st.just(PROGRESSIVE),
            },
            optional={
                "connector": pick(
                    [
                        "vllm",
                        "lmcache",
                        "lmcache_server",
                        "hicache",
                        "trtllm",
                        {
                            "base": "hicache",
                            "staging_timeout": 0.02,
                            "staging_timeout_per_token": 0,
                        },
                    ]
                )
            },
        ),
        "workload": WORKLOADS,
        "policies": st.lists(LOADERS | pick(["recompute", "hbm"]), min_size=1, max_size=1),
        "warmup": st.just(0),
        "seed": st.integers(0, 100),
    }
)


def only_policy(data):
    scenario = sim.load_scenario(data)
    return scenario.only(scenario.policies[0])


def simulated(scenario, **options):
    prepared = WorkloadCache().prepare(scenario, "")
    simulation = Simulation(
        scenario, prepared.workload, prepared.paths, prepared.window(scenario, 0), **options
    )
    return simulation, pd.DataFrame(
        request_columns(simulation.run(), prepared.workload, source_names(scenario))
    )


def check_memory(cluster, context):
    for replica in cluster.replicas:
        hbm = replica.kv.hbm
        assert hbm.cached_bytes == sum(
            held * node.token_bytes for node, held in hbm.held.items()
        ) + getattr(hbm, "duplicate_bytes", 0)
        assert min(hbm.private_bytes, hbm.pinned_bytes, hbm.cached_bytes - hbm.pinned_bytes) >= 0
        # Decode evicts up to 1% late, and a request that is alone may take more than there is.
        assert hbm.free_bytes >= -0.01 * hbm.capacity_bytes or hbm.allocations <= 1
    for instances in cluster.storage.instances.values():
        for cache in (instance.cache for instance in instances.values()):
            assert cache.used_bytes == sum(
                (high - low) * node.token_bytes for node, (low, high) in cache.spans.items()
            )
            assert cache.peak_bytes <= cache.capacity_bytes


@settings(max_examples=250)
@given(SCENARIOS)
def test_tokens_and_bytes_are_conserved_and_nothing_overfills(data):
    scenario, timeline = only_policy(data), Timeline()
    simulation, rows = simulated(scenario, observer=check_memory, timeline=timeline)
    context = simulation.context
    check_memory(simulation.cluster, context)
    for kv in (replica.kv for replica in simulation.cluster.replicas):
        assert (
            kv.hbm.private_bytes == kv.hbm.pinned_bytes == kv.hbm.allocations == 0
            and not kv.connector.in_flight.claims
        )
    assert (rows.filter(like="_tokens") >= 0).all().all()
    assert (rows.recomputed_tokens >= 1).all()
    assert (rows.lossy_tokens <= rows.prompt_tokens - rows.recomputed_tokens).all()
    np.testing.assert_allclose(
        rows[["queue_s", "load_s", "compute_s", "overhead_s"]].sum(axis=1), rows.ttft_s, atol=1e-9
    )
    # The steps that ran are those that the records account for; only preemption adds work.
    stepped = sum(step.tokens * step.steps for step in timeline.steps)
    needed = rows.recomputed_tokens.sum() + (rows.output_tokens - 1).sum()
    if scenario.serving.speculative:  # a step with prefill gains tokens that it does not list
        needed = rows.recomputed_tokens.sum()
    assert (
        stepped >= needed
        if rows.preemptions.any() or scenario.serving.speculative
        else stepped == needed
    )
    times_out = scenario.cache.staging_tier and scenario.cache.connector.staging_s < 1e9
    for name, tier in scenario.cache.tiers.items():
        counters, share = context.counters.tiers[name], context.topology.stored_share(name)
        moved = [(route.split(" to "), size) for route, _, _, size in timeline.transfers]
        written = sum(
            size for (source, target), size in moved if target == name and "buffer" not in source
        )
        assert abs(counters.written_bytes - written * share) <= len(moved) or times_out
        below = list(scenario.cache.tiers)[list(scenario.cache.tiers).index(name) + 1 :]
        plain = not (
            tier.compression or tier.in_place or tier.banks or name in scenario.cache.residual_tiers
        )
        if plain:
            read = sum(
                size for (source, target), size in moved if source == name and target not in below
            )
            # What is staged too late is cancelled, and is in no timeline.
            assert counters.read_bytes >= read if times_out else counters.read_bytes == read
        # Requests that wait for their parts of one load all count its tokens.
        if (
            plain
            and not context.layout.needs_snapshots
            and scenario.cache.connector.shared_load == "whole"
        ):
            assert counters.read_bytes >= rows[f"{name}_tokens"].sum() * context.layout.growth_bytes


@settings(max_examples=120)
@given(SCENARIOS)
def test_the_decode_jump_equals_stepping(data):
    scenario, timeline = only_policy(data), Timeline()
    jumped = simulated(scenario)[1].select_dtypes("number")
    stepped = simulated(scenario, stepwise=True, timeline=timeline)[1].select_dtypes("number")
    assert all(step.steps == 1 for step in timeline.steps)
    # Where replicas end a decode step at the very same instant, either order is right.
    ends = sorted(timeline.steps, key=lambda step: step.end_s)
    assume(
        not any(
            b.end_s - a.end_s < 1e-10 and not (a.prefills and b.prefills) for a, b in pairwise(ends)
        )
    )
    np.testing.assert_allclose(jumped, stepped, rtol=1e-7, atol=1e-9)


def block_lru(prompts, capacity):
    """The plain reference: each block is keyed by everything up to it.

    Returns the blocks that each prompt hits.
    """
    cache, hits = OrderedDict(), []
    for prompt in prompts:
        keys = [tuple(prompt[: i + 1]) for i in range(len(prompt))]
        hits.append(next((i for i, key in enumerate(keys) if key not in cache), len(keys)))
        for key in reversed(keys):
            cache[key] = None
            cache.move_to_end(key)
        while len(cache) > capacity:
            cache.popitem(last=False)
    return hits


def paths_of(prompts):
    chains = Chains(4)
    return build_paths(
        [Request(0, 4 * len(p), 1, chains.add(array("q", p))) for p in prompts], KvLayout(1), 4
    )


PROMPTS = st.lists(st.lists(pick([0, 0, 0, 1, 2]), min_size=1, max_size=9), min_size=1, max_size=40)


NO_VIEW = CacheView(0.0, float, Oracle([]))  # LRU looks at none of it


@settings(max_examples=300)
@given(PROMPTS, st.integers(9, 40))
def test_hbm_equals_a_block_lru(prompts, capacity):
    hbm, hits = HbmPool(4 * capacity, 1, Lru(NO_VIEW)), []
    for path in paths_of(prompts):
        allocation, cached = Allocation(path), hbm.cached_tokens(path)
        assert hbm.admit(allocation, cached, path[-1].end - cached)
        hbm.publish(allocation, path[-1].end)
        hbm.release(allocation)
        hits.append(cached // 4)
    assert hits == block_lru(prompts, capacity)


@pytest.mark.skipif(
    not sim.simulator.cache.index.__file__.endswith(".py"),
    reason="compiled code takes no stand-ins",
)
@settings(max_examples=300)
@given(PROMPTS, st.integers(0, 40))
def test_a_tier_equals_a_block_lru(prompts, capacity):
    tier, index, hits = TierCache(4 * capacity, Lru(NO_VIEW)), BlockIndex(), []
    holder = type("Holder", (), {"span": staticmethod(tier.spans.get)})()
    for path in paths_of(prompts):
        hits.append(
            sum(extent.bytes for extent in index.extents(None, path, 0, path[-1].end, [holder]))
            // 4
        )
        missing, used = tier.lacking(pieces_of(path, 0, path[-1].end), 0), list(reversed(path))
        tier.make_room(size_of(missing), used, None, 0)
        missing = tier.fitting(missing)
        tier.begin_write(missing, size_of(missing))
        tier.finish_write(missing, size_of(missing), missing, used, 0)
    assert hits == block_lru(prompts, capacity)


@settings(max_examples=200)
@given(PROMPTS)
def test_the_one_pass_curve_equals_an_lru_replay(prompts):
    reuses = find_reuses(paths_of(prompts), [4 * len(prompt) for prompt in prompts], 4)
    for capacity in (0, 1, 2, 3, 5, 8, 13, 21, 34, 1000):
        assert reuses.hit_tokens(4 * capacity) == 4 * sum(block_lru(prompts, capacity))
