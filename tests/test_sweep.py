import json
import re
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
TIERS = {
    "tiers": {
        "dram": {"capacity": "20 GB", "read_bandwidth": "10 GB/s", "write_bandwidth": "1 TB/s"}
    }
}
BANDWIDTH = "cache.tiers.dram.read_bandwidth"


def toy(overrides=None, workload=DOCUMENTS):
    return scenario(
        workload, {"serving.kv_capacity_tokens": 3100, **(overrides or {})}, cache=TIERS
    )


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a=1,2.5,x", [1, 2.5, "x"]),
        ("a=0..1:3", [0, 0.5, 1]),
        ("a=0.1GB/s..10 GB/s:3:log", ["100 MB/s", "1 GB/s", "10 GB/s"]),
        ("a={base: x, b: 1},y", [{"base": "x", "b": 1}, "y"]),
    ],
)
def test_values_and_ranges(text, values):
    assert make_axis(*parse_vary(text)).values == values


def test_the_crossing_is_where_loading_ties():
    result = sim.sweep(toy(), {BANDWIDTH: "0.2 GB/s..8 GB/s:6:log"}, jobs=1)
    assert [(c["below"], c["above"], c["value"]) for c in result.break_evens] == [
        ("hbm", "load", approx(1e9, rel=0.06))
    ]
    last = at_load(toy({BANDWIDTH: "8 GB/s"}), stress=False)
    assert (result.points[-1]["policies"], result.points[-1]["verdict"]) == (
        last.policies,
        last.verdict,
    )


def test_a_point_that_cannot_run_is_marked_and_a_typo_is_refused():
    small = sim.load_scenario("starter", {"workload.requests": 20, "policies": ["hbm"]})
    table = sim.sweep(
        small, {"model": ["llama-3.1-405b", "qwen3-8b"], "serving.replicas": "1..2:3"}, jobs=1
    ).table
    assert list(table["serving.replicas"]) == [1, 2, 1, 2]
    assert list(table.error.str.contains("does not fit", na=False)) == [True, True, False, False]
    with pytest.raises(sim.InputError, match="did you mean 'rate'"):
        sim.sweep(small, {"workload.rat": [1, 2]})


def test_the_timeline_is_that_of_the_middle_point_or_the_nearest_that_runs():
    path = "serving.kv_capacity_tokens"
    assert sim.sweep(toy(), {path: [2100, 3100, 4100]}, jobs=1).timeline["values"] == {path: 3100}
    timeline = sim.sweep(toy(), {path: [4100, 500, 600, 2100, 700, 800]}, jobs=1).timeline
    assert timeline["values"] == {path: 2100}
    timeline = sim.sweep(toy(), {path: [4100, 500, 600]}, jobs=1).timeline
    assert timeline == {
        "values": {path: 4100},
        "history": at_load(toy({path: 4100})).history.to_dict("list"),
    }


def test_a_stored_sweep_with_a_damaged_timeline_is_refused(tmp_path):
    stored = sim.sweep(toy(), {"seed": [0]}, jobs=1).to_dict()
    del stored["timeline"]["history"]["time_s"]
    (tmp_path / "summary.json").write_text(json.dumps(stored))
    with pytest.raises(sim.InputError, match="not the summary of a sweep"):
        sim.load_sweep(tmp_path)


def test_kept_points_are_reused_until_the_trace_changes(tmp_path):
    workload, kept = script(tmp_path, (0, "AA"), (9, "AA")), tmp_path / "points"

    def hit_rate():
        return sim.sweep(toy(workload=workload), {"seed": [0]}, keep=kept).points[0]["policies"][
            "hbm"
        ]["hit_rate"]

    assert hit_rate() > 0.4
    stamps = {run: run.stat().st_mtime_ns for run in kept.iterdir()}
    assert hit_rate() > 0.4 and {run: run.stat().st_mtime_ns for run in kept.iterdir()} == stamps
    for run in stamps:
        run.write_bytes(run.read_bytes()[:50])
    assert hit_rate() > 0.4
    (tmp_path / "script0.jsonl").write_text(
        (tmp_path / "script0.jsonl").read_text().replace("65", "66", 1)
    )
    assert hit_rate() == 0


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.compiled_only
def test_a_killed_sweep_resumes_to_the_same_csv_and_replots(tmp_path, cli):
    (tmp_path / "s.yaml").write_text(to_yaml(toy().to_dict()))
    arguments = [
        "sweep",
        "s.yaml",
        "--vary",
        f"{BANDWIDTH}=0.2GB/s..8GB/s:6:log",
        "--vary",
        "workload.rate=0.1,0.3,0.5",
    ]
    cli(*arguments, "--out", "whole", "--jobs", "1")
    with subprocess.Popen(
        [sys.executable, "-m", "sim", *arguments, "--out", "cut"], cwd=tmp_path
    ) as process:
        wait_for(lambda: len(list(tmp_path.glob("cut/points/*.run"))) >= 3)
        process.kill()
    assert not (tmp_path / "cut" / "sweep.csv").exists()
    cli(*arguments, "--out", "cut")
    cli("sweep", "--replot", "whole", "--out", "again")
    for name in ("sweep.csv", "sweep.png", "timelines.png"):
        assert (
            len({(tmp_path / folder / name).read_bytes() for folder in ("whole", "cut", "again")})
            == 1
        )


def test_a_cluster_gives_the_same_results_without_the_files_and_with_a_worker_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    workload = script(tmp_path, *[(3 * i, "ABCDEFG"[i * i % 7] * 2) for i in range(300)])
    base, vary = toy(workload=workload), {BANDWIDTH: "0.2 GB/s..8 GB/s:12:log"}
    alone = sim.sweep(base, vary, jobs=1).points
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None, "processes": True}
    with distributed.LocalCluster(**options) as cluster:
        command = [
            sys.executable,
            "-m",
            "dask",
            "worker",
            cluster.scheduler_address,
            "--no-nanny",
            "--no-dashboard",
        ]
        workers = [
            subprocess.Popen([*command, "--nthreads", "1", "--host", "127.0.0.1"], cwd=tmp_path)
            for _ in range(2)
        ]

        def sabotage(done, total):
            if done == 1:
                (tmp_path / "script0.jsonl").unlink()
            if done == total // 2:
                workers[0].kill()

        try:
            wait_for(lambda: len(cluster.scheduler.workers) == 2)
            assert (
                sim.sweep(base, vary, scheduler=cluster.scheduler_address, progress=sabotage).points
                == alone
            )
            assert workers[0].wait(10) == -9
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_where_one_policy_always_wins_the_text_says_which_point_suits_it():
    changes = {"workload.requests": 200, "policies": ["recompute", "hbm"]}
    result = sim.sweep(
        sim.load_scenario("eviction", changes), {"cache.eviction": ["fifo", "clairvoyant"]}, jobs=1
    )
    assert re.search(
        r"all 2 points\. Its mean TTFT is \d+ ms at \S+ = clairvoyant, and \d+ ms at \S+ = fifo\.",
        result.text,
    )
