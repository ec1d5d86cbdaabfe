"""Output that is interrupted, cannot be written or would be lost ends cleanly."""

import errno
import io
import itertools
import os
import resource
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import sim
from sim.interfaces.report.folder import write_file, write_result
from sim.interfaces.report.manifest import MANIFEST
from tests.conftest import contents

OLD_RESULT = {"a": "old", "b": "old", "only_old": "old"}
NEW_RESULT = {"a": "new", "b": "new", "only_new": "new"}
LAST_RESULT = {"a": "last", "b": "last"}
# Writing NEW_RESULT renames the interim manifest, three files and the final manifest.
RENAMES = 5
SMALL_RUN = ("run", "starter", "--no-capacity", "--set", "workload.requests=20", "--jobs", "1")


def interrupted(after_renames, write, *arguments):
    """Call `write`, and interrupt it as Ctrl-C would once it has renamed so many files."""
    real_replace = Path.replace
    renames_done = itertools.count()

    def replace(path, target):
        if next(renames_done) == after_renames:
            raise KeyboardInterrupt
        return real_replace(path, target)

    with patch.object(Path, "replace", replace), pytest.raises(KeyboardInterrupt):
        write(*arguments)


@pytest.mark.parametrize("interrupts", [1, 2])
@pytest.mark.parametrize("after_renames", range(RENAMES))
def test_the_next_write_completes_an_interrupted_folder(tmp_path, after_renames, interrupts):
    write_result(tmp_path / "whole", LAST_RESULT)
    write_result(tmp_path / "cut", OLD_RESULT)
    for _ in range(interrupts):
        interrupted(after_renames, write_result, tmp_path / "cut", NEW_RESULT)

    write_result(tmp_path / "cut", LAST_RESULT)

    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_a_file_that_was_edited_after_an_interrupt_is_not_replaced(tmp_path):
    write_result(tmp_path, OLD_RESULT)
    interrupted(2, write_result, tmp_path, NEW_RESULT)
    (tmp_path / "b").write_text("mine")

    with pytest.raises(sim.InputError, match="was changed after"):
        write_result(tmp_path, LAST_RESULT)


@pytest.mark.parametrize("after_renames", range(3))
def test_an_interrupted_single_file_can_be_written_again(tmp_path, after_renames):
    timeline = tmp_path / "steps.json"
    write_file(timeline, "old")
    interrupted(after_renames, write_file, timeline, "new")

    write_file(timeline, "last")

    assert timeline.read_text() == "last"


def test_a_single_file_survives_the_result_that_once_had_its_name(tmp_path):
    write_result(tmp_path, OLD_RESULT)
    write_file(tmp_path / "only_old", "timeline")

    write_result(tmp_path, NEW_RESULT)

    assert (tmp_path / "only_old").read_text() == "timeline"


def test_a_failed_write_leaves_the_old_results(tmp_path, monkeypatch):
    write_result(tmp_path / "out", {"a": "old", "b": "old"})
    before = contents(tmp_path)
    real_write_bytes = Path.write_bytes

    def fill_the_disk_at_b(path, content):
        if path.name == "b":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk_at_b)
    for folder in ("out", "new"):
        with pytest.raises(sim.InputError, match="No space left"):
            write_result(tmp_path / folder, {"a": "new", "b": "new"})

    assert contents(tmp_path) == before
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        (*SMALL_RUN, "--out", "out", "--timeline", "out/summary.json"),
        (*SMALL_RUN, "--out", "out", "--timeline", "out/../out/ttft.png"),
        (*SMALL_RUN, "--out", "out", "--timeline", "out/report.html/steps.json"),
        (*SMALL_RUN, "--out", "out", "--timeline", "out"),
        (*SMALL_RUN, "--timeline", "results/starter/requests.csv"),
        (*SMALL_RUN, "--timeline", MANIFEST),
        (*SMALL_RUN, "--keep", "runs", "--timeline", "runs"),
        (*SMALL_RUN, "--out", "out", "--keep", "out/summary.json"),
        ("sweep", "starter", "--vary", "seed=1,2", "--out", "out", "--keep", "out/sweep.csv"),
        ("plan", "starter", "--out", "out", "--keep", "out/recommended.yaml"),
        ("breakeven", "starter", "--out", "out", "--keep", "out/breakeven.png"),
        ("trace", "starter", "--out", "out", "--export", "out/summary.json"),
        ("init", MANIFEST),
    ],
    ids=" ".join,
)
def test_outputs_that_clash_are_refused_before_any_work(cli, tmp_path, arguments):
    refusal = cli(*arguments, status=2)

    assert refusal.stderr.count("\n") == 1
    assert arguments[-1] in refusal.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_timeline_may_lie_beside_the_result(cli, tmp_path):
    cli(*SMALL_RUN, "--set", "policies=[hbm]", "--out", "out", "--timeline", "out/steps.json")

    assert "traceEvents" in (tmp_path / "out" / "steps.json").read_text()


class FullDisk(io.StringIO):
    def write(self, text):
        if super().write(text):
            raise OSError(errno.ENOSPC, "No space left on device")
        return 0


@pytest.mark.parametrize(
    "arguments",
    [
        ("size", "qwen3-8b"),
        ("size", "qwen3-8b", "--json"),
        ("export", "starter"),
        ("init",),
        ("schema",),
        ("--version",),
        ("--help",),
    ],
    ids=" ".join,
)
def test_a_disk_that_fills_under_standard_output_gives_one_error(cli, arguments):
    with patch.object(sys, "stdout", FullDisk()):
        refusal = cli(*arguments, status=2)

    assert refusal.stderr == (
        "error: cannot write to standard output (No space left on device); send it elsewhere\n"
    )


def run_program(arguments, folder, **options):
    command = [sys.executable, "-m", "sim", *arguments]
    return subprocess.run(command, cwd=folder, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_full_device_is_refused_before_any_work(tmp_path):
    with open("/dev/full", "w") as full_device:
        process = run_program([*SMALL_RUN, "--json", "--out", "out"], tmp_path, stdout=full_device)

    assert process.returncode == 2
    assert process.stderr.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


def test_a_failed_write_is_not_reported_again_as_python_exits(tmp_path):
    def limit_files_to_ten_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    without_bytecode = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    with (tmp_path / "printed").open("w") as file:
        process = run_program(
            ["--version"],
            tmp_path,
            stdout=file,
            env=without_bytecode,
            preexec_fn=limit_files_to_ten_bytes,
        )

    assert process.returncode == 2
    assert process.stderr.count("\n") == 1


def test_a_closed_standard_output_gives_one_error(cli):
    with patch.object(sys, "stdout", None):
        refusal = cli("schema", status=2)

    assert "standard output is closed" in refusal.stderr


def test_a_reader_that_has_gone_is_no_error_worth_a_message(tmp_path):
    read_end, write_end = os.pipe()
    os.close(read_end)

    process = run_program(["--version"], tmp_path, stdout=write_end)
    os.close(write_end)

    assert process.stderr == ""
