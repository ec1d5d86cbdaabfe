"""Scenario files: units, errors, limits, and files as people save them."""

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim import units
from sim.inputs.spec import catalog
from sim.inputs.spec.hardware import Section
from sim.inputs.spec.schema import scenario_schema
from sim.interfaces.report.text import to_yaml
from tests.toy import at_load

GOOD = """\
model: llama-3.1-8b
hardware: h100-sxm
cache:
  tiers:
    dram: {capacity: 100 GB}
workload:
  kind: shared_prefix
  prefix_tokens: 1000
  requests: 20
  rate: 1.5
"""


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.SIZE.parse, "80GB", 80e9),
        (units.SIZE.parse, "80 gb", 80e9),
        (units.SIZE.parse, "1,5 GiB", 1.5 * 2**30),
        (units.BANDWIDTH.parse, "25 Gb/s", 3.125e9),
        (units.BANDWIDTH.parse, "400Gbps", 50e9),
        (units.BANDWIDTH.parse, "7 GBps", 7e9),
        (units.DURATION.parse, "500ms", 0.5),
        (units.DURATION.parse, "12.7 us", 1.27e-5),
        (units.COMPUTE.parse, "989 TFLOPS", 989e12),
        (units.parse_count, "32k", 32000),
        (units.parse_count, "1e9", 10**9),
        (units.parse_count, "1_000", 1000),
        (units.parse_count, "1,000", 1000),
        (units.parse_rate, "120/min", 2),
    ],
)
def test_quantities_read_as_people_mean_them(parse, text, value):
    assert parse(text) == value


@given(
    st.floats(0, 1e20),
    st.sampled_from([units.SIZE, units.BANDWIDTH, units.DURATION, units.COMPUTE]),
)
def test_quantities_read_back_exactly(amount, dimension):
    assert dimension.parse(dimension.exact(amount)) == amount


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("requests", "requsts", 9, "workload.requsts: unknown key; did you mean 'requests'"),
        ("hardware", "hardwre", 2, "did you mean 'hardware'"),
        ("100 GB", "100", 5, "has no unit"),
        ("100 GB}", "1 GB, read_bandwidth: 5 gb/s}", 5, "could be bytes or bits"),
        ("100 GB", "'1,000 GB'", 5, "is ambiguous"),
        ("dram", "drma", 5, "did you mean 'dram'"),
        ("dram: {", "hbm: {medium: dram, ", 5, "choose another"),
        ("rate: 1.5", "rate: 1.5\n  rate: 2", 11, "duplicate key 'rate', first given on line 10"),
        ("1.5", "-1", 10, "must be above zero"),
        ("1.5", ".nan", 10, "finite"),
        ("1.5", "1.5\n  concurrency: 2", 11, "not both"),
        ("20", "1e12", 9, "must be from 1 to 5,000,000"),
        ("llama-3.1-8b", "lama-3.1-8b", 1, "did you mean 'llama-3.1-8b'"),
        ("llama-3.1-8b", "llama-3.1-70b", 1, "the smallest tensor_parallel that fits is 2"),
        (
            "llama-3.1-8b",
            "{base: llama-3.1-8b, kv_heads: 64}",
            1,
            "more than the model's 32 attention heads",
        ),
        ("1000", "1e6", 6, "of KV memory"),
        ("  kind", "\tkind", 7, "spaces, not tabs"),
        ("model:", "version: 2\nmodel:", 1, "upgrade"),
        ("model:", "policies: [hbm, hbm]\nmodel:", 1, "two policies"),
        ("model:", "policies: [{kind: hbm, prefetch: true}]\nmodel:", 1, "never loads"),
        ("model:", "cache_: &a [*a]\nmodel:", 1, "limit"),
        ("1.5", "[" * 50, 10, "nested deeper"),
    ],
)
def test_bad_input_names_file_line_and_remedy(tmp_path, old, new, line, words):
    path = tmp_path / "s.yaml"
    path.write_text(GOOD.replace(old, new))
    with pytest.raises(sim.InputError) as error:
        at_load(sim.load_scenario(path))
    assert f"s.yaml, line {line}:" in str(error.value)
    assert words in str(error.value)


def test_an_alias_bomb_and_a_huge_file_are_refused(tmp_path):
    bomb = "a0: &a0 [x, x]\n" + "".join(
        f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(15)
    )
    for text in (bomb, "#" * 10**6):
        (tmp_path / "s.yaml").write_text(text)
        with pytest.raises(sim.InputError, match="limit"):
            sim.load_scenario(tmp_path / "s.yaml")


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        ("\ufeff" + GOOD).encode("utf-16-be"),
        GOOD.replace("\n", "\r\n\r\n").encode(),
        f"# café\n---\n{GOOD}".encode("cp1252"),
        GOOD.replace(": ", ":\u00a0").encode("cp1252"),
        GOOD.upper().encode(),
        GOOD.replace("1.5", "1,5").replace(": ", ":\u00a0").encode(),
    ],
)
def test_a_scenario_as_people_save_it(tmp_path, saved):
    (tmp_path / "s.yaml").write_bytes(saved)
    assert (
        sim.load_scenario(tmp_path / "s.yaml").to_dict()
        == sim.load_scenario(yaml.safe_load(GOOD)).to_dict()
    )


@pytest.mark.parametrize("encoding", ["shift_jis", "utf-16-le", "utf-32"])
def test_a_file_in_another_encoding_is_refused_with_the_remedy(tmp_path, encoding):
    path = tmp_path / "s.yaml"
    path.write_text(f"# 日本語、コメント。\n{GOOD}", encoding)

    with pytest.raises(sim.InputError, match=r"s\.yaml: .*save it as UTF-8"):
        sim.load_scenario(path)


@pytest.mark.parametrize("name", catalog.names(catalog.SCENARIOS))
def test_a_shipped_scenario_resolves_to_a_valid_one(tmp_path, name):
    text = (catalog.shelf(catalog.SCENARIOS) / f"{name}.yaml").read_text()
    assert text.splitlines()[0].endswith("?")
    resolved = sim.load_scenario(name).to_dict()
    (tmp_path / "s.yaml").write_text(to_yaml(resolved))
    assert sim.load_scenario(tmp_path / "s.yaml").to_dict() == resolved
    validator = jsonschema.Draft202012Validator(scenario_schema())
    validator.validate(resolved)
    validator.validate(yaml.safe_load(text))
    assert not validator.is_valid(resolved | {"serving": {"replica": 2}})


def test_defaults_follow_overrides():
    scenario = sim.load_scenario(
        yaml.safe_load(GOOD), {"cache.tiers.nvme": {}, "workload.concurrency": 4}
    )
    wider = scenario.with_overrides(
        {"serving.tensor_parallel": 4, "hardware.hbm.capacity": "40 GB"}
    )
    assert [s.cache.tiers["nvme"].read_bytes_per_s for s in (scenario, wider)] == [7e9, 28e9]
    assert (wider.workload.rate, wider.serving.max_num_seqs) == (None, 256)
    assert wider.hardware.hbm.source.endswith("set by the user: capacity")


def test_paths_are_relative_to_the_scenario_and_an_accelerator_is_a_few_lines(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "flops: {bf16: 500 TFLOP/s}\nhbm: {capacity: 64 GB, bandwidth: 2 TB/s}\n"
    )
    (tmp_path / "s.yaml").write_text(GOOD.replace("h100-sxm", "mine.yaml"))
    assert "unchecked: inherited from h100-sxm" in " ".join(
        at_load(sim.load_scenario(tmp_path / "s.yaml")).warnings
    )
    (tmp_path / "mine.yaml").write_text("base: mine.yaml\n")
    with pytest.raises(sim.InputError, match="circle"):
        sim.load_scenario(tmp_path / "s.yaml")


@pytest.mark.parametrize("name", catalog.names(catalog.HARDWARE))
def test_every_figure_of_a_profile_has_a_source(name):
    written = yaml.safe_load((catalog.shelf(catalog.HARDWARE) / f"{name}.yaml").read_text())
    sections = [key for key, section in catalog.load_hardware(name) if isinstance(section, Section)]
    assert all(written[key]["source"] for key in sections if isinstance(written.get(key), dict))


def test_a_path_in_an_override_may_start_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("base: qwen3-8b\nlayers: 3\n")
    scenario = sim.load_scenario(
        "starter",
        {"model": "mine.yaml", "cache.eviction": "S3-FIFO", "serving.kv_dtype": "bfloat16"},
    )
    assert (scenario.model.layers, scenario.cache.eviction.kind, scenario.serving.kv_dtype) == (
        3,
        "s3fifo",
        "bf16",
    )


def test_a_run_of_too_many_steps_is_refused():
    with pytest.raises(
        sim.InputError, match="max_num_batched_tokens: at 1 the prompts take 12,400,000 steps"
    ):
        at_load(sim.load_scenario("starter", {"serving.max_num_batched_tokens": 1}))
