"""The runner under every study: cores, the store, progress, stopping and threads."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import sim
from sim.decision.runner import runner
from tests.toy import at_load, scenario

PREFIXES = {
    "kind": "shared_prefix",
    "prefixes": 20,
    "prefix_tokens": 1000,
    "suffix_tokens": 10,
    "output_tokens": 2,
    "requests": 100,
    "rate": 0.3,
}
STUDIES = {
    "run": lambda toy, **options: at_load(toy, seeds=2, **options),
    "breakeven": sim.breakeven,
    "plan": lambda toy, **options: sim.plan(
        toy, tensor_parallel=[1], tier_scales=[1], seeds=1, **options
    ),
    "sweep": lambda toy, **options: sim.sweep(toy, {"workload.rate": [0.1, 0.2]}, **options),
}


def toy(**changes):
    settings = {
        "serving.kv_capacity_tokens": 3100,
        "policies": ["hbm", "load"],
        "slo.tpot": 9,
        **changes,
    }
    return scenario(PREFIXES, settings, cache={"tiers": {"dram": {"capacity": "20 GB"}}})


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
@pytest.mark.usefixtures("rough_search")
def test_every_study_gives_one_result_on_one_core_on_two_and_from_the_store(
    tmp_path, monkeypatch, study
):
    seen = []
    alone = study(toy(), jobs=1, progress=lambda done, total: seen.append((done, total))).to_dict()
    assert seen[0][0] < seen[-1][0] == seen[-1][1]
    assert study(toy(), jobs=2, keep=tmp_path).to_dict() == alone
    monkeypatch.setattr(runner, "perform", None)
    assert study(toy(), jobs=1, keep=tmp_path).to_dict() == alone


def test_a_baseline_that_an_axis_cannot_change_runs_once(monkeypatch):
    kinds, perform = [], runner.perform
    monkeypatch.setattr(
        runner,
        "perform",
        lambda task, *rest: (
            kinds.append((task.scenario.policies[0].kind, task.detail)) or perform(task, *rest)
        ),
    )
    sim.sweep(toy(), {"cache.tiers.dram.capacity": ["10 GB", "20 GB", "30 GB"]}, jobs=1)
    assert (kinds.count(("hbm", False)), kinds.count(("load", False))) == (1, 3)


def test_threads_that_run_at_once_do_not_disturb_each_other():
    scenarios = [toy(seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(lambda each: at_load(each, jobs=1).policies, scenarios))
    assert together == [at_load(each, jobs=1).policies for each in scenarios]


def test_ctrl_c_stops_the_workers_quietly_and_writes_no_results(tmp_path):
    command = [
        sys.executable,
        "-m",
        "sim",
        "run",
        "starter",
        "--seeds",
        "40",
        "--jobs",
        "2",
        "--keep",
        "kept",
    ]
    # A shell's background job inherits an ignored SIGINT, which a terminal's does not.
    as_in_a_terminal = {
        "start_new_session": True,
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, **as_in_a_terminal
    ) as process:
        while process.poll() is None and len(list(tmp_path.glob("kept/*.run"))) < 6:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        # It ends only once every worker has closed its standard error.
        told = process.communicate(timeout=60)[1]
    assert (process.returncode, told.strip(), (tmp_path / "results").exists()) == (130, "", False)
