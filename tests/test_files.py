"""No command overwrites or deletes a file of the user's."""

import json
import shutil

import pytest

from sim.interfaces.report.manifest import MANIFEST
from tests.conftest import ROOT, contents

SMALL = {
    "model": "llama-3.1-8b",
    "hardware": "h100-sxm",
    "policies": ["hbm"],
    "workload": {
        "kind": "shared_prefix",
        "prefix_tokens": 500,
        "output_tokens": 5,
        "requests": 50,
        "rate": 2,
    },
}
RUN = ("run", "mine.yaml", "--no-capacity", "--out", "out")
STORED_SWEEP = ROOT / "tests" / "format_1"  # it has no manifest


@pytest.fixture
def out(tmp_path):
    """The empty output folder of `RUN`, with the scenario beside it."""
    (tmp_path / "mine.yaml").write_text(json.dumps(SMALL))
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    "name", ["scenario.yaml", "requests.csv", "summary.json", "report.html", "ttft.png"]
)
def test_a_result_never_replaces_a_file_that_it_did_not_write(cli, out, name):
    (out / name).write_text('{"mine": 1}')

    refusal = cli(*RUN, status=2)

    assert f"{name}: this would overwrite a file that is no result" in refusal.stderr
    assert contents(out) == {name: b'{"mine": 1}'}


def test_a_result_replaces_an_earlier_one(cli, out):
    cli(*RUN)

    cli(*RUN, "--set", "seed=1")

    summary = json.loads((out / "summary.json").read_text())
    assert summary["scenario"]["seed"] == 1


@pytest.fixture
def edited_result(cli, out):
    """A result in which the user has edited one file and added another."""
    cli(*RUN)
    append(out / "scenario.yaml", "# mine\n")
    append(out / "holiday.png", "# mine\n")
    return out


def test_a_result_replaces_no_file_that_was_changed_since(cli, edited_result):
    before = contents(edited_result)

    refusal = cli(*RUN, status=2)

    assert "was changed after" in refusal.stderr
    assert contents(edited_result) == before


def test_another_command_deletes_only_the_unchanged_files_of_a_result(cli, edited_result):
    cli("size", "qwen3-8b", "--out", "out")

    written_by_size = {"size.png", "summary.json", MANIFEST}
    assert set(contents(edited_result)) == written_by_size | {"scenario.yaml", "holiday.png"}


def test_a_scenario_from_init_is_the_users(cli, out):
    cli("init", "--out", "out")

    refusal = cli(*RUN, status=2)

    assert "would overwrite" in refusal.stderr


@pytest.mark.parametrize(
    "command", [("trace", "mine.yaml", "--export"), (*RUN, "--timeline")], ids=" ".join
)
def test_an_export_or_a_timeline_never_replaces_a_log(cli, out, command):
    (out / "log.jsonl").write_text("mine")

    refusal = cli(*command, "out/log.jsonl", status=2)

    assert "would overwrite" in refusal.stderr
    assert (out / "log.jsonl").read_text() == "mine"


def test_an_export_replaces_only_an_earlier_export(cli, out):
    (out / "log.jsonl").write_text("mine")
    export = ("trace", "mine.yaml", "--export", "out/new.jsonl", "--out", "out")
    cli(*export, "--set", "workload.requests=5")

    cli(*export, "--set", "workload.requests=7")

    assert (out / "new.jsonl").read_text().count("\n") == 7
    assert (out / "log.jsonl").read_text() == "mine"


@pytest.mark.parametrize("edit", ["", "# mine\n"])
def test_a_stored_result_without_a_manifest_is_not_overwritten(cli, tmp_path, edit):
    stored = shutil.copytree(STORED_SWEEP, tmp_path / "stored")
    append(stored / "scenario.yaml", edit)
    before = contents(stored)

    refusal = cli("sweep", "--replot", "stored", status=2)

    assert f"no {MANIFEST} lists it" in refusal.stderr
    assert contents(stored) == before


def test_a_stored_result_without_a_manifest_is_replotted_elsewhere(cli, tmp_path):
    cli("sweep", "--replot", STORED_SWEEP, "--out", "again")

    assert (tmp_path / "again" / "sweep.png").exists()


@pytest.mark.parametrize("section", ["result", "outgoing"])
def test_a_manifest_cannot_get_a_file_outside_its_folder_deleted(cli, out, tmp_path, section):
    cli("size", "qwen3-8b", "--out", "out")
    shutil.copy(out / "size.png", tmp_path)
    manifest = json.loads((out / MANIFEST).read_text())
    manifest.setdefault(section, {})["../size.png"] = manifest["result"]["size.png"]
    (out / MANIFEST).write_text(json.dumps(manifest))

    cli("size", "qwen3-14b", "--out", "out")

    assert (tmp_path / "size.png").exists()
