"""Input files are read in the encoding in which they were saved, and within limits of size."""

import gzip

import pytest

import sim
from sim.inputs.files.text import read_text


@pytest.mark.parametrize("name", ["HBM→DRAM", "5 €", "≥", "通义千问", "한국어", "5 µs"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_as_it_was_saved_however_late_it_comes(tmp_path, name, encoding):
    text = "a: 1\n" * 60_000 + f"name: {name}\n"
    (tmp_path / "file").write_text(text, encoding)

    assert read_text(tmp_path / "file", 10**6) == text


@pytest.mark.parametrize("filling", ["é", "\n"])
def test_a_gzip_of_ten_gigabytes_is_refused_by_its_start(tmp_path, filling):
    ten_million_characters = gzip.compress(filling.encode() * 10**7)
    (tmp_path / "log.gz").write_bytes(ten_million_characters * 1000)

    with pytest.raises(sim.InputError, match="limit of 200 times its size"):
        sim.trace(tmp_path / "log.gz")


def test_a_line_of_ten_gigabytes_is_refused(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.truncate(10**10)  # a sparse file, which takes no room on disk

    with pytest.raises(sim.InputError, match="limit of 2 GB"):
        sim.trace(tmp_path / "log")


def test_deeply_nested_shells_are_refused(tmp_path):
    (tmp_path / "serve.sh").write_text("sh -c " * 20_000 + "vllm serve Qwen/Qwen3-8B")

    with pytest.raises(sim.InputError, match="nested past the limit of 8"):
        sim.import_deployment(tmp_path / "serve.sh")
