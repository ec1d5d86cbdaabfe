"""No file of the user's is lost, text is read as it was saved, and a process that dies leaves one
message.
"""

import gzip
import json
import os
import shutil
import signal
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest

import sim
from sim.inputs.files.text import read_text
from sim.interfaces.report.manifest import MANIFEST
from tests.conftest import ROOT, contents
from tests.toy import at_load

WORKLOAD = {
    "kind": "shared_prefix",
    "prefix_tokens": 500,
    "output_tokens": 5,
    "requests": 50,
    "rate": 2,
}
SMALL = {"model": "llama-3.1-8b", "hardware": "h100-sxm", "policies": ["hbm"], "workload": WORKLOAD}
RUN = ("run", "mine.yaml", "--no-capacity", "--out", "out")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "mine.yaml").write_text(json.dumps(SMALL))
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize(
    "name", ["scenario.yaml", "requests.csv", "summary.json", "report.html", "ttft.png"]
)
def test_a_result_never_replaces_a_file_that_it_did_not_write(cli, out, name):
    (out / name).write_text('{"mine": 1}')
    assert f"{name}: this would overwrite a file that is no result" in cli(*RUN, status=2).stderr
    assert contents(out) == {name: b'{"mine": 1}'}


def test_a_result_replaces_an_earlier_one_but_no_file_that_was_changed_since(cli, out):
    cli(*RUN)
    cli(*RUN, "--set", "seed=1")
    assert json.loads((out / "summary.json").read_text())["scenario"]["seed"] == 1
    for name in ("scenario.yaml", "holiday.png"):
        with (out / name).open("a") as file:
            file.write("# mine\n")
    before = contents(out)
    assert "was changed after" in cli(*RUN, status=2).stderr and contents(out) == before
    cli("size", "qwen3-8b", "--out", "out")
    assert set(contents(out)) == {
        "size.png",
        "summary.json",
        "scenario.yaml",
        "holiday.png",
        MANIFEST,
    }


def test_a_scenario_from_init_is_the_users(cli, out):
    cli("init", "--out", "out")
    assert "would overwrite" in cli(*RUN, status=2).stderr


def test_an_export_replaces_an_earlier_export_and_no_log(cli, out):
    (out / "log.jsonl").write_text("mine")
    assert (
        "would overwrite" in cli("trace", "mine.yaml", "--export", "out/log.jsonl", status=2).stderr
    )
    assert "would overwrite" in cli(*RUN, "--timeline", "out/log.jsonl", status=2).stderr
    for requests in (5, 7):
        cli(
            "trace",
            "mine.yaml",
            "--export",
            "out/new.jsonl",
            "--set",
            f"workload.requests={requests}",
            "--out",
            "out",
        )
    assert ((out / "log.jsonl").read_text(), (out / "new.jsonl").read_text().count("\n")) == (
        "mine",
        7,
    )


@pytest.mark.parametrize("edit", ["", "# mine\n"])
def test_a_stored_result_without_a_manifest_is_not_overwritten(cli, tmp_path, edit):
    stored = shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "stored")
    with (stored / "scenario.yaml").open("a") as file:
        file.write(edit)
    before = contents(stored)

    refusal = cli("sweep", "--replot", "stored", status=2)

    assert f"no {MANIFEST} lists it" in refusal.stderr
    assert contents(stored) == before


def test_a_stored_result_without_a_manifest_is_replotted_elsewhere(cli, tmp_path):
    cli("sweep", "--replot", ROOT / "tests" / "format_1", "--out", "again")

    assert (tmp_path / "again" / "sweep.png").exists()


def test_a_manifest_cannot_name_a_file_outside_its_folder(cli, out, tmp_path):
    cli("size", "qwen3-8b", "--out", "out")
    manifest = json.loads((out / MANIFEST).read_text())
    shutil.copy(out / "size.png", tmp_path)
    manifest["result"]["../size.png"] = manifest["result"]["size.png"]
    (out / MANIFEST).write_text(json.dumps(manifest))
    cli("size", "qwen3-14b", "--out", "out")
    assert (tmp_path / "size.png").exists()


@pytest.mark.parametrize("name", ["HBM→DRAM", "5 €", "≥", "通义千问", "한국어", "5 µs"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_as_it_was_saved_however_late_it_comes(tmp_path, name, encoding):
    text = "a: 1\n" * 60_000 + f"name: {name}\n"
    (tmp_path / "file").write_text(text, encoding)
    assert read_text(tmp_path / "file", 10**6) == text


@pytest.mark.parametrize("filling", ["é", "\n"])
def test_a_gzip_of_ten_gigabytes_is_refused_by_its_start(tmp_path, filling):
    (tmp_path / "log.gz").write_bytes(gzip.compress(filling.encode() * 10**7) * 1000)
    with pytest.raises(sim.InputError, match="limit of 200 times its size"):
        sim.trace(tmp_path / "log.gz")


def test_a_huge_line_and_deeply_nested_shells_are_refused_by_their_limits(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(sim.InputError, match="limit of 2 GB"):
        sim.trace(tmp_path / "log")
    (tmp_path / "serve.sh").write_text("sh -c " * 20_000 + "vllm serve Qwen/Qwen3-8B")
    with pytest.raises(sim.InputError, match="nested past the limit of 8"):
        sim.import_deployment(tmp_path / "serve.sh")


def test_a_kept_run_that_was_changed_is_made_again(tmp_path):
    scenario = sim.load_scenario(SMALL)
    first = at_load(scenario, keep=tmp_path).policies
    (run,) = tmp_path.iterdir()
    assert b'"requests": 50' in run.read_bytes()
    run.write_bytes(run.read_bytes().replace(b'"requests": 50', b'"requests": 51'))
    assert at_load(scenario, keep=tmp_path).policies == first


def test_a_full_disk_leaves_no_part_of_a_kept_run(tmp_path, monkeypatch):
    def full_disk(path, content):
        path.write_text("part")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(sim.InputError, match="No space left"):
        at_load(sim.load_scenario(SMALL), keep=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_killed_worker_ends_a_sweep_with_one_message():
    def kill_the_workers(done, total):
        for child in psutil.Process().children() if done == 1 else ():
            if "popen_loky" in " ".join(child.cmdline()):
                os.kill(child.pid, signal.SIGKILL)

    with pytest.raises(sim.InputError, match="a worker process was killed"):
        sim.sweep(
            sim.load_scenario(SMALL), {"seed": list(range(40))}, jobs=2, progress=kill_the_workers
        )


def test_ctrl_c_while_a_scenario_is_written_out_stays_ctrl_c():
    scenario = sim.load_scenario(SMALL)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            patch(
                "sim.inputs.spec.distribution.int",
                lambda _: signal.raise_signal(signal.SIGINT),
                create=True,
            ),
            pytest.raises(KeyboardInterrupt),
        ):
            scenario.to_dict()
    finally:
        signal.signal(signal.SIGINT, handler)
