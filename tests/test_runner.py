"""The runner that all commands use: worker processes, stored runs, progress, threads and Ctrl-C."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import sim
from sim.decision.runner import runner
from sim.decision.runner.shipping import with_paths
from sim.inputs.spec.workload import Trace
from tests.conftest import shorter_runs
from tests.toy import at_load, scenario

WORKLOAD = {
    "kind": "shared_prefix",
    "prefixes": 20,
    "prefix_tokens": 1000,
    "suffix_tokens": 10,
    "output_tokens": 2,
    "requests": 100,
    "rate": 0.3,
}
EXIT_STATUS_AFTER_SIGINT = 130


def toy_scenario(seed=0):
    overrides = {
        "serving.kv_capacity_tokens": 3100,
        "policies": ["hbm", "load"],
        "slo.tpot": 9,
        "seed": seed,
    }
    return scenario(WORKLOAD, overrides, cache={"tiers": {"dram": {"capacity": "20 GB"}}})


def run(**options):
    return at_load(toy_scenario(), seeds=2, **options).to_dict()


def breakeven(**options):
    return sim.breakeven(toy_scenario(), **options).to_dict()


def plan(**options):
    search = {"tensor_parallel": [1], "tier_scales": [1], "seeds": 1}
    return sim.plan(toy_scenario(), **search, **options).to_dict()


def sweep(**options):
    return sim.sweep(toy_scenario(), {"workload.rate": [0.1, 0.2]}, **options).to_dict()


@pytest.fixture
def performed_tasks(monkeypatch):
    """A list that receives each task that is simulated in this process."""
    tasks = []
    perform = runner.perform

    def record_and_perform(task, *arguments):
        tasks.append(task)
        return perform(task, *arguments)

    monkeypatch.setattr(runner, "perform", record_and_perform)
    return tasks


@pytest.fixture(scope="module", params=[run, breakeven, plan, sweep])
def command(request):
    return request.param


@pytest.fixture(scope="module")
def on_one_core(command):
    """The command's result on one core, and its progress reports as (done, total)."""
    reports = []
    with shorter_runs():
        result = command(jobs=1, progress=lambda done, total: reports.append((done, total)))
    return result, reports


@pytest.fixture(scope="module")
def on_two_cores(command, tmp_path_factory):
    """The command's result on two cores, and the folder in which it stored its runs."""
    folder = tmp_path_factory.mktemp("kept")
    with shorter_runs():
        result = command(jobs=2, keep=folder)
    return result, folder


def test_progress_rises_to_its_total(on_one_core):
    _, reports = on_one_core

    first_done, _ = reports[0]
    last_done, last_total = reports[-1]

    assert first_done < last_done
    assert last_done == last_total


def test_two_cores_give_the_same_result_as_one(on_one_core, on_two_cores):
    expected, _ = on_one_core
    result, _ = on_two_cores

    assert result == expected


@pytest.mark.usefixtures("rough_search")
def test_stored_runs_give_the_same_result_without_simulating(
    command, on_one_core, on_two_cores, performed_tasks
):
    expected, _ = on_one_core
    _, folder = on_two_cores

    result = command(jobs=1, keep=folder)

    assert result == expected
    assert performed_tasks == []


def test_a_sweep_runs_a_baseline_only_once_if_the_swept_setting_cannot_affect_it(performed_tasks):
    sim.sweep(toy_scenario(), {"cache.tiers.dram.capacity": ["10 GB", "20 GB", "30 GB"]}, jobs=1)

    policies = [task.scenario.policies[0].kind for task in performed_tasks if not task.detail]
    assert policies.count("hbm") == 1
    assert policies.count("load") == 3


def router_that_reads(path, declared_files=None):
    """Return a router that sends all requests to the replica whose number is in the file `path`."""

    class FromFile(sim.Router):
        def choose(self, request, fleet):
            return json.loads(path.read_text())

    if declared_files is not None:
        FromFile.data_files = declared_files
    return FromFile


def replicas_used_with(router, keep):
    overrides = {"serving.replicas": 2, "serving.routing": "mine", "policies": ["hbm"]}
    routed = sim.load_scenario(toy_scenario().to_dict(), overrides, plugins={"mine": router})
    result = at_load(routed, stress=False, jobs=1, keep=keep)
    return set(result.requests.replica)


@pytest.fixture
def replica_file(tmp_path):
    path = tmp_path / "replica.json"
    path.write_text("0")
    return path


@pytest.mark.parametrize("is_declared", [False, True], ids=["undeclared", "declared"])
def test_a_stored_run_is_not_reused_after_a_plug_ins_data_file_changes(
    tmp_path, replica_file, is_declared
):
    declared_files = [replica_file] if is_declared else None
    router = router_that_reads(replica_file, declared_files)

    before = replicas_used_with(router, keep=tmp_path / "kept")
    replica_file.write_text("1")
    after = replicas_used_with(router, keep=tmp_path / "kept")

    assert before == {0}
    assert after == {1}


def test_a_stored_run_is_reused_while_the_declared_data_files_are_unchanged(
    tmp_path, replica_file, performed_tasks
):
    router = router_that_reads(replica_file, declared_files=[str(replica_file)])
    replicas_used_with(router, keep=tmp_path / "kept")
    performed_tasks.clear()

    replicas_used_with(router, keep=tmp_path / "kept")

    assert performed_tasks == []


def test_an_empty_list_of_data_files_lets_runs_be_stored(tmp_path):
    class ReadsNothing(sim.Router):
        data_files = ()

        def choose(self, request, fleet):
            return 0

    replicas_used_with(ReadsNothing, keep=tmp_path / "kept")

    assert list(tmp_path.glob("kept/*.run"))


def test_inherited_data_files_do_not_let_runs_be_stored(tmp_path, replica_file):
    class Subclass(router_that_reads(replica_file, declared_files=[replica_file])):
        pass

    replicas_used_with(Subclass, keep=tmp_path / "kept")

    assert not list(tmp_path.glob("kept/*.run"))


@pytest.mark.parametrize(
    ("declared_files", "message"),
    [
        ("replica.json", "data_files must be a list of paths"),
        ([1], "data_files must be a list of paths"),
        (["absent.json"], "absent.json: cannot read it"),
    ],
)
def test_wrong_data_files_are_refused(tmp_path, replica_file, declared_files, message):
    router = router_that_reads(replica_file, declared_files)

    with pytest.raises(sim.InputError, match=message):
        replicas_used_with(router, keep=tmp_path / "kept")


def test_concurrent_threads_give_the_same_results_as_sequential_runs():
    def metrics_of(toy):
        return at_load(toy, jobs=1).policies

    scenarios = [toy_scenario(seed) for seed in range(4)]

    with ThreadPoolExecutor(4) as threads:
        concurrent = list(threads.map(metrics_of, scenarios))
    sequential = [metrics_of(toy) for toy in scenarios]

    assert concurrent == sequential


def restore_default_sigint():
    """A shell's background job inherits an ignored SIGINT, unlike a command in a terminal."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c_stops_a_command_cleanly(tmp_path):
    long_run = ["run", "starter", "--seeds", "40", "--jobs", "2", "--keep", "kept"]
    with subprocess.Popen(
        [sys.executable, "-m", "sim", *long_run],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=restore_default_sigint,
    ) as process:
        # Wait until the workers have finished a few runs.
        while process.poll() is None and len(list(tmp_path.glob("kept/*.run"))) < 6:
            time.sleep(0.05)

        os.killpg(process.pid, signal.SIGINT)
        # This returns only once every worker has exited and so closed its standard error.
        _, stderr = process.communicate(timeout=60)

    assert process.returncode == EXIT_STATUS_AFTER_SIGINT
    assert stderr.strip() == ""
    assert not (tmp_path / "results").exists()


def test_only_paths_are_replaced_when_a_trace_is_sent_to_a_worker():
    trace = Trace(kind="trace", path="mooncake", format="mooncake")

    sent = with_paths(trace, {"mooncake": "/worker/0"})

    assert sent.path == "/worker/0"
    assert sent.format == "mooncake"
