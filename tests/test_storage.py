"""Disks and remote stores as cache tiers: I/O threads, staging, write backlogs and peers.

The tests use the toy machine, where a token takes 1 ms to compute and has 1 MB of KV, and a block
has 10 tokens. A scripted request is (arrival in seconds, prompt[, output tokens]). Each letter of a
prompt stands for 500 tokens, and one more token follows, so "AA" leaves 1 GB to reuse.
"""

import pytest
from pytest import approx

import sim
from tests.toy import at_load, play, scenario

# "BB" evicts "AA" from HBM, so the last request can reuse "AA" only from a tier.
REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]
HIT = 2  # the row of the second "AA"


def run_with_disk(folder, requests, disk, connector, hbm_tokens=1001, host_capacity=None):
    """Return the rows and metrics of a script. By default the disk moves 1 GB in 0.1 s."""
    tiers = {}
    if host_capacity:
        tiers["dram"] = {"capacity": host_capacity}
    tiers["nvme"] = {"read_bandwidth": "10 GB/s", "write_bandwidth": "10 GB/s", "latency": 0} | disk
    overrides = {"cache.tiers": tiers, "cache.connector": connector}
    return play(folder, requests, tier={}, overrides=overrides, capacity=hbm_tokens)


def run_burst(folder, disk, connector, host_capacity=None):
    """Return the rows of four simultaneous requests that each load 1 GB, and the run's metrics."""
    first_uses = [(0, "AA"), (10, "BB"), (20, "CC"), (30, "DD")]
    evicts_them_from_hbm = (40, "E" * 9)
    burst = [(60, "AA"), (60, "BB"), (60, "CC"), (60, "DD")]
    requests = [*first_uses, evicts_them_from_hbm, *burst]
    rows, metrics = run_with_disk(
        folder, requests, disk, connector, hbm_tokens=4600, host_capacity=host_capacity
    )
    return rows.tail(len(burst)), metrics


# I/O threads and files


@pytest.mark.parametrize(
    ("connector", "disk", "load_s"),
    [
        ({}, {}, 0.1),
        # The load is 100 files of one block, or 10 files of one chunk.
        ({}, {"file_time": "2 ms"}, 0.3),
        ({"chunk_tokens": 100}, {"file_time": "2 ms"}, 0.12),
        ({}, {"thread_bandwidth": "2 GB/s"}, 0.5),
        # More threads speed up one load only if the connector splits it among them.
        ({}, {"file_time": "2 ms", "read_threads": 16}, 0.3),
        ({"read_threads": 2, "splits_loads": True}, {"file_time": "2 ms"}, 0.15),
        ({"read_threads": 16, "splits_loads": True}, {"file_time": "2 ms"}, 0.1),
        # By default a thread copies the bytes again at 2.4 GiB/s, which takes 0.388 s. It also
        # spends 0.65 ms on each local file, or 8 ms on each remote file.
        ({"read_threads": 16}, {"read_bandwidth": "5 GB/s"}, 0.2 + 0.388 + 0.065),
        ({"read_threads": 16}, {}, 0.1 + 0.388 + 0.065),
        ({"read_threads": 16}, {"medium": "remote"}, 0.1 + 0.388 + 0.8),
        # Remote memory has no files.
        ({"read_threads": 16}, {"medium": "remote", "stored_as": "memory"}, 0.1),
        ({"read_threads": 16, "remote_stored_as": "memory"}, {"medium": "remote"}, 0.1),
    ],
    ids=str,
)
def test_the_time_of_a_single_load_of_one_gigabyte(tmp_path, connector, disk, load_s):
    last_token_s = 0.001

    rows, _ = run_with_disk(tmp_path, REUSE, disk, connector)

    assert rows.ttft_s[HIT] == approx(load_s + last_token_s, abs=2e-4)


@pytest.mark.parametrize(
    ("threads", "ttfts_s"),
    [(1, [1.1, 2.2, 3.3, 4.4]), (2, [1.1, 1.1, 2.2, 2.2]), (4, [1.1, 1.1, 1.1, 1.1])],
)
def test_loads_queue_for_the_read_threads(tmp_path, threads, ttfts_s):
    # A load holds a thread for 1.1 s: 0.1 s for its bytes, and 10 ms for each of its 100 files.
    disk = {"file_time": "10 ms", "read_threads": threads}

    burst, metrics = run_burst(tmp_path, disk, connector={})

    assert list(burst.ttft_s) == approx(ttfts_s, abs=0.03)
    busiest_link = max(metrics["link_busy"], key=metrics["link_busy"].get)
    assert busiest_link.startswith("nvme threads")


def test_concurrent_loads_from_files_end_together(tmp_path):
    burst, _ = run_burst(tmp_path, {"file_time": 0}, connector={"read_threads": 16})

    assert list(burst.ttft_s) == approx([0.4, 0.4, 0.4, 0.4], abs=0.01)


def test_concurrent_loads_from_objects_end_one_after_another(tmp_path):
    burst, _ = run_burst(tmp_path, {"stored_as": "objects"}, connector={"read_threads": 16})

    assert list(burst.ttft_s) == approx([0.1, 0.2, 0.3, 0.4], abs=0.01)


def test_a_load_without_the_residual_reads_only_the_compressed_base(tmp_path):
    disk = {
        "read_bandwidth": "1 GB/s",
        "latency": 0,
        "stored_as": "memory",
        "compression": {"ratio": 4, "lossy": True, "residual": {"ratio": 2}},
    }
    overrides = {"cache.tiers": {"nvme": disk}, "cache.connector.read_threads": 1}
    policy = {"kind": "load", "read_residual": False}

    rows, _ = play(tmp_path, REUSE, policy, tier={}, overrides=overrides, capacity=1001)

    assert rows.ttft_s[HIT] == approx(0.251, abs=1e-3)  # the base is 0.25 GB


# A thread spends 0.1 s on its 100 files, and 1 s on the whole gigabyte or 0.5 s on one rank's half.
@pytest.mark.parametrize(("threads_of", "ttft_s"), [("replica", 1.1), ("each_rank", 0.6)])
def test_each_rank_can_have_its_own_read_threads(tmp_path, threads_of, ttft_s):
    disk = {"thread_bandwidth": "1 GB/s", "file_time": "1 ms", "latency": 0}
    overrides = {
        "serving.tensor_parallel": 2,
        "cache.connector": {"read_threads": 1, "threads_of": threads_of},
        "cache.tiers": {"nvme": disk},
    }

    rows, _ = play(tmp_path, REUSE, tier={}, overrides=overrides, capacity=1001)

    assert rows.ttft_s[HIT] == approx(ttft_s, abs=0.002)


# Staging, which copies KV from the disk into host memory before it is loaded


def test_a_load_that_times_out_in_the_queue_has_read_nothing(tmp_path):
    # The loads take 1.1 s each, one after another, so the timeout comes halfway into the second.
    disk = {"file_time": "10 ms", "read_threads": 1}
    connector = {"staged": True, "staging_timeout": 1.65}

    burst, _ = run_burst(tmp_path, disk, connector, host_capacity="4.5 GB")

    assert list(burst.nvme_tokens) == approx([1000, 500, 0, 0], abs=10)


@pytest.mark.parametrize(("lower_lookup", "waits"), [("at_once", False), ("next_step", True)])
def test_a_miss_in_host_memory_can_wait_a_step_for_the_disk_lookup(tmp_path, lower_lookup, waits):
    overrides = {
        "cache.tiers": {"dram": {}, "nvme": {}},
        "cache.connector": {"staged": True, "lower_lookup": lower_lookup},
        "serving.max_num_batched_tokens": 1000,
    }
    # "BB" keeps the engine busy while a miss arrives, and then a hit in HBM.
    requests = [(0, "A"), (10, "BB", 9), (10.5, "C"), (10.6, "A")]

    rows, _ = play(tmp_path, requests, tier={}, overrides=overrides, capacity=9000)

    idle_miss_ttft_s, _, busy_miss_ttft_s, hbm_hit_ttft_s = rows.ttft_s
    assert idle_miss_ttft_s == approx(0.501)  # an idle engine's steps take no time
    hit_overtakes_miss = busy_miss_ttft_s > hbm_hit_ttft_s + 0.2
    assert hit_overtakes_miss == waits


def test_staging_can_fill_all_of_host_memory(tmp_path):
    connector = {"staged": True, "staging_share": 1}

    burst, _ = run_burst(tmp_path, {}, connector, host_capacity="4.5 GB")

    assert min(burst.nvme_tokens) > 900


def test_staging_stops_at_its_share_of_host_memory(tmp_path):
    connector = {"staged": True, "staging_share": 0.4}  # 1.8 GB, which the second load exceeds

    burst, _ = run_burst(tmp_path, {}, connector, host_capacity="4.5 GB")

    staged_tokens = list(burst.nvme_tokens)
    assert staged_tokens[:2] == [1000, 1000]
    assert 0 in staged_tokens


# Write backlogs


@pytest.mark.parametrize(
    ("write_bandwidth", "hit_tokens", "drops_stores"),
    [("10 GB/s", 1000, False), ("10 MB/s", 0, True)],
)
def test_a_disk_that_falls_behind_keeps_host_memory_from_accepting_more(
    tmp_path, write_bandwidth, hit_tokens, drops_stores
):
    requests = [(0, "AA"), (2, "BB"), (4, "CC"), (6, "DD"), (8, "CC")]
    disk = {"write_bandwidth": write_bandwidth}

    rows, metrics = run_with_disk(tmp_path, requests, disk, {"staged": True}, host_capacity="2 GB")

    assert rows.dram_tokens.iloc[-1] == hit_tokens
    has_dropped_stores = metrics["tiers"]["nvme"]["dropped_stores"] > 0
    assert has_dropped_stores == drops_stores


@pytest.mark.parametrize(("limit", "hit_tokens"), [({}, 0), ({"write_backlog": 1}, 1000)], ids=str)
def test_a_limit_on_the_disks_backlog_protects_host_memory(tmp_path, limit, hit_tokens):
    requests = [(0, "AA"), (2, "BB"), (4, "CC"), (6, "DD"), (8, "EE"), (10, "DD")]
    disk = {"write_bandwidth": "10 MB/s"} | limit

    rows, _ = run_with_disk(tmp_path, requests, disk, {"staged": True}, host_capacity="3 GB")

    assert rows.dram_tokens.iloc[-1] == hit_tokens


def test_stores_behind_a_full_write_buffer_are_dropped_without_stalling_a_step(tmp_path):
    tier = {
        "write_bandwidth": "100 MB/s",
        "write_buffer": {"capacity": "5 GB"},
        "write_backlog": 20,
    }
    requests = [(2 * i, letter * 2) for i, letter in enumerate("ABCDEFGH")]

    rows, metrics = play(tmp_path, requests, tier=tier)

    assert metrics["tiers"]["dram"]["dropped_stores"] == 3
    assert max(rows.ttft_s) == approx(1.001, abs=0.01)


def test_a_steady_state_run_starts_with_a_write_backlog():
    # Up to 200 MB/s of new KV meets a disk that writes 20 MB/s.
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
    overrides = {"warmup": "auto", "serving.kv_capacity_tokens": 2000}

    result = at_load(scenario(workload, overrides, cache=cache, policies=["load"]), stress=False)

    disk = result.policies["load"]["tiers"]["nvme"]
    assert disk["dropped_bytes"] > 2 * disk["written_bytes"]


# Peers


@pytest.mark.parametrize(
    ("peer_settings", "connector", "ttft_s"),
    [
        # By default only the peer's HBM is read, and "BB" has evicted the prefix from there.
        ({}, {}, 1.001),
        # The network takes 0.2 s. With staging, the 0.1 s over PCIe follows instead of overlapping.
        ({"peer_memory": "host"}, {}, 0.201),
        ({"peer_memory": "host"}, {"staged": True}, 0.301),
    ],
    ids=str,
)
def test_a_replica_can_load_from_the_host_memory_of_a_peer(
    tmp_path, peer_settings, connector, ttft_s
):
    policy = {"kind": "load", "peers": True} | peer_settings
    overrides = {
        "serving.replicas": 2,
        "serving.routing": "round_robin",
        "hardware.accelerators_per_node": 1,
        "hardware.network.bandwidth": "5 GB/s",
        "hardware.pcie.bandwidth": "10 GB/s",
        "cache.connector": connector,
    }
    # The two requests for "AA" go to different replicas.
    requests = [(0, "AA"), (5, "CC"), (10, "BB"), (20, "AA")]

    rows, _ = play(tmp_path, requests, policy, tier={}, overrides=overrides, capacity=1001)

    assert rows.ttft_s.iloc[-1] == approx(ttft_s)


@pytest.mark.parametrize(
    ("overrides", "message"),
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
def test_meaningless_storage_settings_are_refused(overrides, message):
    with pytest.raises(sim.InputError, match=message):
        sim.load_scenario("starter", overrides)
