"""Sweeps: their axes, crossings and timeline, resuming them, and running them on a cluster."""

import json
import re
import signal
import subprocess
import sys
import time

import pytest
from pytest import approx

import sim
from sim.interfaces.commands.sweep.axes import make_axis, parse_vary
from sim.interfaces.report.text import to_yaml
from tests.toy import at_load, scenario, script

DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 20,
    "prefix_tokens": 1000,
    "suffix_tokens": 10,
    "output_tokens": 2,
    "requests": 200,
    "rate": 0.01,
}
DRAM = {"capacity": "20 GB", "read_bandwidth": "10 GB/s", "write_bandwidth": "1 TB/s"}
BANDWIDTH = "cache.tiers.dram.read_bandwidth"
KV_CAPACITY = "serving.kv_capacity_tokens"


def toy(overrides=None, workload=DOCUMENTS):
    """Return a scenario on the toy machine whose HBM holds three of the twenty documents."""
    overrides = {KV_CAPACITY: 3100, **(overrides or {})}
    return scenario(workload, overrides, cache={"tiers": {"dram": DRAM}})


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a=1,2.5,x", [1, 2.5, "x"]),
        ("a=0..1:3", [0, 0.5, 1]),
        ("a=0.1GB/s..10 GB/s:3:log", ["100 MB/s", "1 GB/s", "10 GB/s"]),
        ("a={base: x, b: 1},y", [{"base": "x", "b": 1}, "y"]),
    ],
)
def test_vary_takes_a_list_or_a_range(text, values):
    assert make_axis(*parse_vary(text)).values == values


@pytest.fixture(scope="module")
def bandwidth_sweep():
    return sim.sweep(toy(), {BANDWIDTH: "0.2 GB/s..8 GB/s:6:log"}, jobs=1)


def test_the_crossing_is_where_loading_ties(bandwidth_sweep):
    tie_bytes_per_s = 1e9  # a token has 1 MB of KV, and takes 1 ms to recompute

    assert bandwidth_sweep.break_evens == [
        {"below": "hbm", "above": "load", "value": approx(tie_bytes_per_s, rel=0.06)}
    ]


def test_a_point_equals_a_run_with_its_values(bandwidth_sweep):
    last_point = bandwidth_sweep.points[-1]

    run = at_load(toy({BANDWIDTH: "8 GB/s"}), stress=False)

    assert last_point["policies"] == run.policies
    assert last_point["verdict"] == run.verdict


@pytest.fixture(scope="module")
def small_starter():
    return sim.load_scenario("starter", {"workload.requests": 20, "policies": ["hbm"]})


@pytest.fixture(scope="module")
def models_and_replicas(small_starter):
    """The table of a sweep whose first model does not fit the hardware."""
    vary = {"model": ["llama-3.1-405b", "qwen3-8b"], "serving.replicas": "1..2:3"}
    return sim.sweep(small_starter, vary, jobs=1).table


def test_a_range_of_counts_is_rounded_to_distinct_whole_numbers(models_and_replicas):
    assert list(models_and_replicas["serving.replicas"]) == [1, 2, 1, 2]


def test_a_point_that_cannot_run_is_marked(models_and_replicas):
    does_not_fit = models_and_replicas.error.str.contains("does not fit", na=False)

    assert list(does_not_fit) == [True, True, False, False]


def test_a_misspelt_key_is_refused(small_starter):
    with pytest.raises(sim.InputError, match="did you mean 'rate'"):
        sim.sweep(small_starter, {"workload.rat": [1, 2]})


def test_the_timeline_is_that_of_the_middle_point():
    result = sim.sweep(toy(), {KV_CAPACITY: [2100, 3100, 4100]}, jobs=1)

    assert result.timeline["values"] == {KV_CAPACITY: 3100}


def test_the_timeline_of_an_even_number_of_points_is_that_of_the_later_middle_one():
    result = sim.sweep(toy(), {KV_CAPACITY: [4100, 500, 600, 2100, 700, 800]}, jobs=1)

    assert result.timeline["values"] == {KV_CAPACITY: 2100}


def test_the_timeline_is_that_of_the_nearest_point_if_the_middle_one_cannot_run():
    # A prompt has 1,010 tokens, so only the first point can run.
    result = sim.sweep(toy(), {KV_CAPACITY: [4100, 500, 600]}, jobs=1)

    history = at_load(toy({KV_CAPACITY: 4100})).history.to_dict("list")
    assert result.timeline == {"values": {KV_CAPACITY: 4100}, "history": history}


def test_a_stored_sweep_with_a_damaged_timeline_is_refused(tmp_path):
    stored = sim.sweep(toy(), {"seed": [0]}, jobs=1).to_dict()
    del stored["timeline"]["history"]["time_s"]
    (tmp_path / "summary.json").write_text(json.dumps(stored))

    with pytest.raises(sim.InputError, match="not the summary of a sweep"):
        sim.load_sweep(tmp_path)


def test_where_one_policy_always_wins_the_text_says_which_point_suits_it():
    overrides = {"workload.requests": 200, "policies": ["recompute", "hbm"]}
    eviction = sim.load_scenario("eviction", overrides)

    result = sim.sweep(eviction, {"cache.eviction": ["fifo", "clairvoyant"]}, jobs=1)

    assert re.search(
        r"all 2 points\. Its mean TTFT is \d+ ms at \S+ = clairvoyant, and \d+ ms at \S+ = fifo\.",
        result.text,
    )


class KeptSweep:
    """A sweep of one point that keeps its runs. Its trace sends the same prompt twice."""

    def __init__(self, folder):
        self._workload = script(folder, (0, "AA"), (9, "AA"))
        self.trace = folder / "script0.jsonl"
        self.kept_runs = folder / "points"

    def run_for_hit_rate(self):
        result = sim.sweep(toy(workload=self._workload), {"seed": [0]}, keep=self.kept_runs)
        return result.points[0]["policies"]["hbm"]["hit_rate"]

    def modification_times(self):
        return {run: run.stat().st_mtime_ns for run in self.kept_runs.iterdir()}


@pytest.fixture
def kept_sweep(tmp_path):
    """A `KeptSweep` that has run once."""
    sweep = KeptSweep(tmp_path)
    assert sweep.run_for_hit_rate() > 0.4
    return sweep


def test_kept_runs_are_reused(kept_sweep):
    times_before = kept_sweep.modification_times()

    assert kept_sweep.run_for_hit_rate() > 0.4
    assert kept_sweep.modification_times() == times_before


def test_truncated_kept_runs_are_made_again(kept_sweep):
    for run in kept_sweep.kept_runs.iterdir():
        run.write_bytes(run.read_bytes()[:50])

    assert kept_sweep.run_for_hit_rate() > 0.4


def test_kept_runs_are_not_reused_once_the_trace_changes(kept_sweep):
    # Block "A" has the hash id 65. The first prompt now begins with "B", so the second cannot hit.
    kept_sweep.trace.write_text(kept_sweep.trace.read_text().replace("65", "66", 1))

    assert kept_sweep.run_for_hit_rate() == 0


@pytest.mark.compiled_only
def test_a_resumed_or_replotted_sweep_writes_the_same_files(tmp_path, cli):
    (tmp_path / "s.yaml").write_text(to_yaml(toy().to_dict()))
    bandwidths = f"{BANDWIDTH}=0.2GB/s..8GB/s:6:log"
    sweep = ["sweep", "s.yaml", "--vary", bandwidths, "--vary", "workload.rate=0.1,0.3,0.5"]
    cli(*sweep, "--out", "whole", "--jobs", "1")
    command = [sys.executable, "-m", "sim", *sweep, "--out", "resumed"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        wait_for(lambda: len(list(tmp_path.glob("resumed/points/*.run"))) >= 3)
        process.kill()
    assert not (tmp_path / "resumed" / "sweep.csv").exists()

    cli(*sweep, "--out", "resumed")
    cli("sweep", "--replot", "whole", "--out", "replotted")

    for name in ("sweep.csv", "sweep.png", "timelines.png"):
        expected = (tmp_path / "whole" / name).read_bytes()
        assert (tmp_path / "resumed" / name).read_bytes() == expected
        assert (tmp_path / "replotted" / name).read_bytes() == expected


@pytest.fixture
def cluster():
    """A Dask cluster on this machine, without workers."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True
    ) as local_cluster:
        yield local_cluster


@pytest.fixture
def workers(cluster, tmp_path):
    """Two worker processes that have joined the cluster."""
    flags = ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
    command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *flags]
    processes = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
    try:
        wait_for(lambda: len(cluster.scheduler.workers) == 2)
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_results_after_losing_the_trace_and_a_worker(
    tmp_path, cluster, workers
):
    requests = [(3 * index, "ABCDEFG"[index * index % 7] * 2) for index in range(300)]
    with_trace = toy(workload=script(tmp_path, *requests))
    vary = {BANDWIDTH: "0.2 GB/s..8 GB/s:12:log"}
    local = sim.sweep(with_trace, vary, jobs=1)

    def sabotage(points_done, points_total):
        if points_done == 1:
            (tmp_path / "script0.jsonl").unlink()
        if points_done == points_total // 2:
            workers[0].kill()

    clustered = sim.sweep(with_trace, vary, scheduler=cluster.scheduler_address, progress=sabotage)

    assert clustered.points == local.points
    assert workers[0].wait(timeout=10) == -signal.SIGKILL
