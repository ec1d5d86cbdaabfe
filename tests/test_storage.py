"""Disks and remote stores as connectors use them.

On the toy machine a token takes 1 ms and a block of ten is 10 MB.
"""

import sys

import pytest
from pytest import approx

import sim
from sim.decision.calibration.probe_folder import line_through
from sim.simulator.physics.ledger import memory_ledger
from tests.toy import at_load, play, scenario

REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]
# Four prompts are written, pushed out of HBM by a fifth, and then asked for together.
BURST = [
    *((10 * i, letter * 2) for i, letter in enumerate("ABCD")),
    (40, "E" * 9),
    *((60, letter * 2) for letter in "ABCD"),
]


def disk(folder, requests=REUSE, connector=None, capacity=1001, host=None, **keys):
    tiers = {
        "nvme": {"read_bandwidth": "10 GB/s", "write_bandwidth": "10 GB/s", "latency": 0} | keys
    }
    overrides = {
        "cache.tiers": ({"dram": {"capacity": host}} if host else {}) | tiers,
        "cache.connector": connector or {},
    }
    return play(folder, requests, tier={}, overrides=overrides, capacity=capacity)


@pytest.mark.parametrize(
    ("connector", "keys", "load_s"),
    [
        ({}, {}, 0.1),
        ({}, {"file_time": "2 ms"}, 0.3),
        ({"chunk_tokens": 100}, {"file_time": "2 ms"}, 0.12),
        ({}, {"thread_bandwidth": "2 GB/s"}, 0.5),
        ({}, {"file_time": "2 ms", "read_threads": 16}, 0.3),
        ({"read_threads": 2, "splits_loads": True}, {"file_time": "2 ms"}, 0.15),
        ({"read_threads": 16, "splits_loads": True}, {"file_time": "2 ms"}, 0.1),
        ({"read_threads": 16}, {"read_bandwidth": "5 GB/s"}, 0.2 + 0.388 + 0.065),
        ({"read_threads": 16}, {}, 0.1 + 0.388 + 0.065),
        ({"read_threads": 16}, {"medium": "remote"}, 0.1 + 0.388 + 0.8),
        ({"read_threads": 16}, {"medium": "remote", "stored_as": "memory"}, 0.1),
        ({"read_threads": 16, "remote_stored_as": "memory"}, {"medium": "remote"}, 0.1),
    ],
    ids=str,
)
def test_what_a_lone_load_of_a_gigabyte_takes(tmp_path, connector, keys, load_s):
    assert disk(tmp_path, connector=connector, **keys)[0].ttft_s[2] == approx(
        load_s + 0.001, abs=2e-4
    )


@pytest.mark.parametrize(
    ("threads", "ends_s"), [(1, [1.1, 2.2, 3.3, 4.4]), (2, [1.1, 1.1, 2.2, 2.2]), (4, [1.1] * 4)]
)
def test_each_load_holds_one_thread_and_the_others_queue(tmp_path, threads, ends_s):
    rows, metrics = disk(tmp_path, BURST, capacity=4600, file_time="10 ms", read_threads=threads)
    assert list(rows.ttft_s[5:]) == approx(ends_s, abs=0.03)
    assert max(metrics["link_busy"], key=metrics["link_busy"].get).startswith("nvme threads")


def test_loads_from_files_end_together_and_those_from_objects_in_turn(tmp_path):
    files = disk(tmp_path, BURST, {"read_threads": 16}, 4600, file_time=0)[0].ttft_s[5:]
    objects = disk(tmp_path, BURST, {"read_threads": 16}, 4600, stored_as="objects")[0].ttft_s[5:]
    assert (list(files), list(objects)) == (
        approx([0.4] * 4, abs=0.01),
        approx([0.1, 0.2, 0.3, 0.4], abs=0.01),
    )


def test_a_base_that_is_read_without_its_residual_takes_only_its_own_time(tmp_path):
    compression = {"ratio": 4, "lossy": True, "residual": {"ratio": 2}}
    changes = {
        "cache.tiers": {
            "nvme": {
                "read_bandwidth": "1 GB/s",
                "latency": 0,
                "stored_as": "memory",
                "compression": compression,
            }
        }
    }
    changes["cache.connector.read_threads"] = 1
    rows, _ = play(tmp_path, REUSE, {"kind": "load", "read_residual": False}, {}, changes, 1001)
    assert rows.ttft_s[2] == approx(0.251, abs=1e-3)


def test_a_load_that_times_out_in_the_queue_has_read_nothing(tmp_path):
    connector = {"staged": True, "staging_timeout": 1.65}
    rows, _ = disk(tmp_path, BURST, connector, 4600, "4.5 GB", file_time="10 ms", read_threads=1)
    assert list(rows.nvme_tokens[5:]) == approx([1000, 500, 0, 0], abs=10)


def test_each_rank_can_have_threads_and_files_of_its_own(tmp_path):
    def ttft_s(threads_of):
        changes = {
            "serving.tensor_parallel": 2,
            "cache.connector": {"read_threads": 1, "threads_of": threads_of},
        }
        changes["cache.tiers"] = {
            "nvme": {"thread_bandwidth": "1 GB/s", "file_time": "1 ms", "latency": 0}
        }
        return play(tmp_path, REUSE, tier={}, overrides=changes, capacity=1001)[0].ttft_s[2]

    assert (ttft_s("replica"), ttft_s("each_rank")) == approx((1.1, 0.6), abs=0.002)


@pytest.mark.parametrize(("lookup", "wait_s"), [("at_once", 0), ("next_step", 1)])
def test_a_miss_in_the_host_tier_waits_a_step_for_the_disk_to_answer(tmp_path, lookup, wait_s):
    changes = {
        "cache.tiers": {"dram": {}, "nvme": {}},
        "cache.connector": {"staged": True, "lower_lookup": lookup},
    }
    changes["serving.max_num_batched_tokens"] = 1000
    rows, _ = play(
        tmp_path,
        [(0, "A"), (10, "BB", 9), (10.5, "C"), (10.6, "A")],
        tier={},
        overrides=changes,
        capacity=9000,
    )
    assert rows.ttft_s[0] == approx(0.501)  # an idle engine's steps take no time
    assert (rows.ttft_s[2] > rows.ttft_s[3] + 0.2) == bool(wait_s)  # a hit in HBM passes it


def test_staging_stops_at_its_share_of_the_host_tier(tmp_path):
    def loads(share):
        rows, _ = disk(tmp_path, BURST, {"staged": True, "staging_share": share}, 4600, "4.5 GB")
        return list(rows.nvme_tokens[5:])

    assert min(loads(1)) > 900 and loads(0.4)[:2] == [1000] * 2 and 0 in loads(0.4)


def test_a_disk_that_falls_behind_keeps_the_host_tier_from_taking_more(tmp_path):
    requests = [(0, "AA"), (2, "BB"), (4, "CC"), (6, "DD"), (8, "CC")]

    def last_hit(**keys):
        rows, metrics = disk(tmp_path, requests, {"staged": True}, host="2 GB", **keys)
        return rows.dram_tokens[4], metrics["tiers"]["nvme"]["dropped_stores"] > 0

    assert last_hit() == (1000, False)
    assert last_hit(write_bandwidth="10 MB/s") == (0, True)


def test_a_limit_on_the_backlog_protects_the_host_tier(tmp_path):
    requests = [*((2 * i, letter * 2) for i, letter in enumerate("ABCDE")), (10, "DD")]
    for keys, hit in (({}, 0), ({"write_backlog": 1}, 1000)):
        rows, _ = disk(
            tmp_path, requests, {"staged": True}, host="3 GB", write_bandwidth="10 MB/s", **keys
        )
        assert rows.dram_tokens[5] == hit


def test_a_store_that_would_wait_behind_a_full_write_buffer_is_dropped_and_holds_up_no_step(
    tmp_path,
):
    tier = {
        "write_bandwidth": "100 MB/s",
        "write_buffer": {"capacity": "5 GB"},
        "write_backlog": 20,
    }
    rows, metrics = play(
        tmp_path, [(2 * i, letter * 2) for i, letter in enumerate("ABCDEFGH")], tier=tier
    )
    assert (
        max(rows.ttft_s) == approx(1.001, abs=0.01)
        and metrics["tiers"]["dram"]["dropped_stores"] == 3
    )


def test_a_run_at_steady_state_starts_with_the_backlog_of_its_writes():
    workload = {
        "kind": "shared_prefix",
        "prefixes": 400,
        "prefix_tokens": 1000,
        "output_tokens": 1,
        "requests": 100,
        "rate": 0.2,
    }
    tiers = {
        "dram": {"capacity": "100 GB"},
        "nvme": {"capacity": "200 GB", "write_bandwidth": "20 MB/s"},
    }
    cache = {"connector": {"staged": True, "read_threads": 1}, "tiers": tiers}
    changes = {"warmup": "auto", "serving.kv_capacity_tokens": 2000}
    nvme = at_load(
        scenario(workload, changes, cache=cache, policies=["load"]), stress=False
    ).policies["load"]["tiers"]["nvme"]
    assert nvme["dropped_bytes"] > 2 * nvme["written_bytes"]


def test_a_load_from_the_host_memory_of_a_peer(tmp_path):
    def second(policy, connector):
        changes = {
            "serving.replicas": 2,
            "serving.routing": "round_robin",
            "hardware.accelerators_per_node": 1,
        }
        changes |= {
            "hardware.network.bandwidth": "5 GB/s",
            "hardware.pcie.bandwidth": "10 GB/s",
            "cache.connector": connector,
        }
        rows, _ = play(
            tmp_path,
            [(0, "AA"), (5, "CC"), (10, "BB"), (20, "AA")],
            {"kind": "load", **policy},
            {},
            changes,
            1001,
        )
        return rows.ttft_s[3]

    from_host = {"peers": True, "peer_memory": "host"}
    assert second({"peers": True}, {}) == approx(1.001)  # the peer's HBM has moved on
    assert (second(from_host, {}), second(from_host, {"staged": True})) == approx((0.201, 0.301))


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"policies": [{"kind": "load", "peer_memory": "host"}]}, "add peers: true"),
        (
            {
                "policies": [{"kind": "load", "peers": True, "peer_memory": "host"}],
                "cache.tiers": {},
            },
            "add a dram tier",
        ),
        ({"cache.tiers.dram.stored_as": "objects"}, "is for an nvme or remote tier"),
    ],
)
def test_settings_without_a_meaning_are_refused(changes, problem):
    with pytest.raises(sim.InputError, match=problem):
        sim.load_scenario("starter", changes)


@pytest.mark.parametrize(
    ("connector", "stages", "added_s"),
    [
        ({"step_time": 0.01}, 1, 0.05),
        ({"sync_time": 0.01}, 1, 0),
        ({"sync_time": 0.01}, 2, 0.05),
        ({"store_time": 0.01}, 1, 0.01),
    ],
)
def test_what_a_connector_adds_to_five_steps(tmp_path, connector, stages, added_s):
    def e2e_s(keys):
        changes = {
            "cache.connector": keys | {"stores_outputs": False},
            "serving.pipeline_parallel": stages,
        }
        return play(tmp_path, [(0, "A", 5)], tier={}, overrides=changes)[0].e2e_s[0]

    assert e2e_s(connector) - e2e_s({}) == approx(added_s, abs=0.011 if stages > 1 else 1e-6)


def idle(model, hardware, tokens, tiers, **serving):
    data = {"model": model, "hardware": hardware, "serving": serving, "cache": {"tiers": tiers}}
    loaded = sim.load_scenario(
        data | {"workload": {"kind": "shared_prefix", "prefix_tokens": 1, "rate": 1}}
    )
    return sim.breakeven(loaded, [tokens], loaded=False).prefixes[0]


@pytest.mark.parametrize(
    ("tokens", "load_s", "recompute_s"), [(4096, 1.04, 0.78), (16_384, 4.07, 3.71)]
)
def test_a_disk_that_tests_at_two_gigabytes_a_second_loses_as_it_did_in_kv_tier_bench(
    tokens, load_s, recompute_s
):
    times = idle("qwen3-32b", "rtx-pro-6000", tokens, {"nvme": {"read_bandwidth": "1.9 GiB/s"}})
    assert times["load_s"]["nvme"] > times["recompute_s"]
    assert (times["load_s"]["nvme"], times["recompute_s"]) == approx(
        (load_s, recompute_s), rel=0.12
    )


@pytest.mark.parametrize(("tokens", "load_s"), [(10_000, 0.04), (100_000, 0.31)])
def test_the_loads_of_vllms_blog_whose_prompts_were_token_ids_in_the_same_process(tokens, load_s):
    times = idle("llama-3.1-8b", "h100-sxm", tokens, {"dram": {}}, prompts="in_process")
    assert times["load_s"]["dram"] == approx(load_s, rel=0.15)


def test_prompts_that_come_together_queue_for_a_server_that_tokenizes_in_turn(tmp_path):
    def last_ttft_s(in_turn):
        changes = {
            "serving.tokenizes_in_turn": in_turn,
            "hardware.performance.tokenize_time": "1 ms",
        }
        return play(tmp_path, [(0, "AA"), *[(9, "AA")] * 3], "hbm", None, changes, 9000)[0].ttft_s[
            3
        ]

    assert (last_ttft_s(False), last_ttft_s(True)) == approx((1, 3), abs=0.01)


def test_padded_experts_take_the_memory_that_vllm_logged_on_an_h100():  # vLLM issue 33155
    served = sim.load_scenario(
        "starter", {"model": "gpt-oss-120b", "hardware": "h100-sxm", "serving": {}}
    )
    assert memory_ledger(
        served.model, served.hardware, served.serving
    ).weight_bytes / 2**30 == approx(64.38, abs=0.3)


def test_the_reason_says_why_a_fast_file_system_loses():
    changes = {
        "cache.tiers": {"remote": {}},
        "policies": ["hbm", "load"],
        "serving": {"kv_capacity_tokens": 9000, "block_size": 16},
    }
    changes |= {
        "model": "llama-3.1-8b",
        "workload": {
            "kind": "shared_prefix",
            "prefixes": 9,
            "prefix_tokens": 4000,
            "requests": 30,
            "rate": 0.2,
        },
    }
    loaded = sim.load_scenario("starter", changes)
    before = at_load(loaded, stress=False)
    assert any(
        "slower than recomputing" in reason and "chunk_tokens" in reason
        for reason in before.to_dict()["verdict"]["reasons"]
    )
    advised = at_load(loaded.with_overrides({"cache.connector.chunk_tokens": 512}), stress=False)
    assert (
        advised.policies["load"]["ttft_s"]["mean"] < 0.6 * before.policies["load"]["ttft_s"]["mean"]
    )


@pytest.mark.parametrize(
    ("connector", "tiers", "says"),
    [
        ("mooncake", {"remote": {"capacity": "400 GB"}}, "MooncakeStoreConnector"),
        ("vllm_simple", {"dram": {"capacity": "64 GB", "write": "back"}}, '"lazy_offload":true'),
        ("vllm_simple", {"nvme": {"capacity": "640 GB"}}, '"disk_capacity_bytes":320000000000'),
        (
            "vllm",
            {"dram": {"capacity": "64 GB"}, "remote": {"capacity": "1 TB", "stored_as": "objects"}},
            '"type":"obj"',
        ),
        (
            "vllm",
            {"dram": {"capacity": "64 GB"}, "nvme": {"capacity": "1 TB", "read_threads": 4}},
            '"n_read_threads":4',
        ),
    ],
)
def test_each_store_is_exported_and_imported_again(tmp_path, connector, tiers, says):
    changes = {
        "model": "llama-3.1-8b",
        "serving": {"tensor_parallel": 2},
        "cache": {"connector": connector, "tiers": tiers},
    }
    before = sim.load_scenario("starter", changes)
    (tmp_path / "start.sh").write_text(command := sim.export(before, "load").command)
    after = sim.import_deployment(tmp_path / "start.sh").scenario
    stated = after.with_overrides(
        {f"cache.tiers.{name}.slowest_read_bandwidth": None for name in tiers}
    )
    assert says in command and stated.cache == before.cache


def test_the_variable_that_selects_the_simple_connector(tmp_path):
    command = "VLLM_USE_SIMPLE_KV_OFFLOAD=1 vllm serve Qwen/Qwen3-8B --kv-offloading-size 20"
    (tmp_path / "start.sh").write_text(command)
    cache = sim.import_deployment(tmp_path / "start.sh").scenario.cache
    assert (cache.connector.name, cache.tiers["dram"].capacity_bytes) == ("vllm_simple", 20 * 2**30)


def test_probe_times_a_folder_without_torch_and_leaves_nothing_there(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = sim.probe(tmp_path)
    tier = sim.load_scenario("starter", {"cache.tiers.nvme": result.tier}).cache.tiers["nvme"]
    assert tier.thread_bytes_per_s == approx(result.measured["disk_thread_bytes_per_s"], rel=0.01)
    assert (
        result.profile is None and "[probe]" in result.warnings[-1] and not list(tmp_path.iterdir())
    )


def test_the_time_of_a_file_is_told_from_that_of_its_bytes():
    byte_s, file_s = line_through(0.002 + 2**18 / 1e9, 0.002 + 14 * 2**20 / 1e9)
    assert (byte_s, file_s) == approx((1e-9, 0.002))
    assert line_through(0.03, 0.014)[1] == 0  # noise cannot make either negative
