"""Loading a scenario file: error messages, limits, encodings, overrides and paths."""

from typing import NamedTuple

import jsonschema
import pytest
import yaml

import sim
from sim.inputs.spec import catalog
from sim.inputs.spec.hardware import Section
from sim.inputs.spec.schema import scenario_schema
from sim.interfaces.report.text import to_yaml
from tests.toy import at_load

VALID_YAML = """\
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
NO_BREAK_SPACE = "\u00a0"
BYTE_ORDER_MARK = "\ufeff"


@pytest.fixture
def scenario_path(tmp_path):
    return tmp_path / "s.yaml"


def load_valid_scenario(overrides=None):
    return sim.load_scenario(yaml.safe_load(VALID_YAML), overrides)


def shipped_text(kind, name):
    return (catalog.shipped_folder(kind) / f"{name}.yaml").read_text()


class Mistake(NamedTuple):
    """Replacing `old` by `new` in VALID_YAML gives an error with this line and message."""

    old: str
    new: str
    line: int
    message: str


MISTAKES = [
    Mistake(
        "requests",
        "requsts",
        line=9,
        message="workload.requsts: unknown key; did you mean 'requests'",
    ),
    Mistake("hardware", "hardwre", line=2, message="did you mean 'hardware'"),
    Mistake("100 GB", "100", line=5, message="has no unit"),
    Mistake("100 GB}", "1 GB, read_bandwidth: 5 gb/s}", line=5, message="could be bytes or bits"),
    Mistake("100 GB", "'1,000 GB'", line=5, message="is ambiguous"),
    Mistake("dram", "drma", line=5, message="did you mean 'dram'"),
    Mistake("dram: {", "hbm: {medium: dram, ", line=5, message="choose another"),
    Mistake(
        "rate: 1.5",
        "rate: 1.5\n  rate: 2",
        line=11,
        message="duplicate key 'rate', first given on line 10",
    ),
    Mistake("1.5", "-1", line=10, message="must be above zero"),
    Mistake("1.5", ".nan", line=10, message="finite"),
    Mistake("1.5", "1.5\n  concurrency: 2", line=11, message="not both"),
    Mistake("20", "1e12", line=9, message="must be from 1 to 5,000,000"),
    Mistake("llama-3.1-8b", "lama-3.1-8b", line=1, message="did you mean 'llama-3.1-8b'"),
    Mistake(
        "llama-3.1-8b",
        "llama-3.1-70b",
        line=1,
        message="the smallest tensor_parallel that fits is 2",
    ),
    Mistake(
        "llama-3.1-8b",
        "{base: llama-3.1-8b, kv_heads: 64}",
        line=1,
        message="more than the model's 32 attention heads",
    ),
    Mistake("1000", "1e6", line=6, message="of KV memory"),
    Mistake("  kind", "\tkind", line=7, message="spaces, not tabs"),
    Mistake("model:", "version: 2\nmodel:", line=1, message="upgrade"),
    Mistake("model:", "policies: [hbm, hbm]\nmodel:", line=1, message="two policies"),
    Mistake(
        "model:", "policies: [{kind: hbm, prefetch: true}]\nmodel:", line=1, message="never loads"
    ),
    Mistake("model:", "cache_: &a [*a]\nmodel:", line=1, message="limit"),
    Mistake("1.5", "[" * 50, line=10, message="nested deeper"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake.message)
def test_a_mistake_is_explained_at_its_line(scenario_path, mistake):
    scenario_path.write_text(VALID_YAML.replace(mistake.old, mistake.new))

    with pytest.raises(sim.InputError) as error:
        at_load(sim.load_scenario(scenario_path))

    assert f"s.yaml, line {mistake.line}:" in str(error.value)
    assert mistake.message in str(error.value)


def test_an_alias_bomb_is_refused(scenario_path):
    # Each line repeats the line before it nine times, so the last expands to 2 * 9**15 values.
    lines = ["a0: &a0 [x, x]"]
    for level in range(1, 16):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} [{aliases}]")
    scenario_path.write_text("\n".join(lines))

    with pytest.raises(sim.InputError, match="passes the limit"):
        sim.load_scenario(scenario_path)


def test_a_huge_file_is_refused(scenario_path):
    scenario_path.write_text("#" * 10**6)

    with pytest.raises(sim.InputError, match="larger than the limit"):
        sim.load_scenario(scenario_path)


def test_a_run_of_too_many_steps_is_refused():
    scenario = sim.load_scenario("starter", {"serving.max_num_batched_tokens": 1})
    message = "max_num_batched_tokens: at 1 the prompts take 12,400,000 steps"

    with pytest.raises(sim.InputError, match=message):
        at_load(scenario)


WITH_NO_BREAK_SPACES = VALID_YAML.replace(": ", f":{NO_BREAK_SPACE}")
SAVED_FORMS = {
    "UTF-8 with a byte-order mark": VALID_YAML.encode("utf-8-sig"),
    "UTF-16": VALID_YAML.encode("utf-16"),
    "big-endian UTF-16": (BYTE_ORDER_MARK + VALID_YAML).encode("utf-16-be"),
    "CRLF with blank lines": VALID_YAML.replace("\n", "\r\n\r\n").encode(),
    "Windows code page": f"# café\n---\n{VALID_YAML}".encode("cp1252"),
    "no-break spaces in the Windows code page": WITH_NO_BREAK_SPACES.encode("cp1252"),
    "no-break spaces with a decimal comma": WITH_NO_BREAK_SPACES.replace("1.5", "1,5").encode(),
    "upper case": VALID_YAML.upper().encode(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_scenario_reads_the_same_however_it_was_saved(scenario_path, form):
    scenario_path.write_bytes(SAVED_FORMS[form])

    scenario = sim.load_scenario(scenario_path)

    assert scenario.to_dict() == load_valid_scenario().to_dict()


@pytest.mark.parametrize("encoding", ["shift_jis", "utf-16-le", "utf-32"])
def test_a_file_in_another_encoding_is_refused_with_the_remedy(scenario_path, encoding):
    scenario_path.write_text(f"# 日本語、コメント。\n{VALID_YAML}", encoding)

    with pytest.raises(sim.InputError, match=r"s\.yaml: .*save it as UTF-8"):
        sim.load_scenario(scenario_path)


@pytest.fixture(scope="module", params=catalog.names(catalog.SCENARIOS))
def shipped_name(request):
    return request.param


@pytest.fixture(scope="module")
def resolved(shipped_name):
    """A shipped scenario as plain data, with all its defaults filled in."""
    return sim.load_scenario(shipped_name).to_dict()


@pytest.fixture(scope="module")
def schema_validator():
    return jsonschema.Draft202012Validator(scenario_schema())


def test_a_shipped_scenario_starts_with_the_question_that_it_answers(shipped_name):
    first_line = shipped_text(catalog.SCENARIOS, shipped_name).splitlines()[0]

    assert first_line.endswith("?")


def test_a_resolved_scenario_reads_back_unchanged(scenario_path, resolved):
    scenario_path.write_text(to_yaml(resolved))

    assert sim.load_scenario(scenario_path).to_dict() == resolved


def test_the_schema_accepts_a_shipped_scenario_as_written(schema_validator, shipped_name):
    written = yaml.safe_load(shipped_text(catalog.SCENARIOS, shipped_name))

    schema_validator.validate(written)


def test_the_schema_accepts_a_resolved_scenario(schema_validator, resolved):
    schema_validator.validate(resolved)


def test_the_schema_refuses_a_misspelled_key(schema_validator, resolved):
    misspelled = resolved | {"serving": {"replica": 2}}

    assert not schema_validator.is_valid(misspelled)


@pytest.mark.parametrize("name", catalog.names(catalog.HARDWARE))
def test_every_section_of_a_shipped_hardware_profile_has_a_source(name):
    written = yaml.safe_load(shipped_text(catalog.HARDWARE, name))

    for key, value in catalog.load_hardware(name):
        is_written_section = isinstance(value, Section) and isinstance(written.get(key), dict)
        if is_written_section:
            assert written[key]["source"], key


def test_a_tiers_default_bandwidth_follows_an_override_of_the_replicas_size():
    scenario = load_valid_scenario({"cache.tiers.nvme": {}})

    four_times_wider = scenario.with_overrides({"serving.tensor_parallel": 4})

    assert scenario.cache.tiers["nvme"].read_bytes_per_s == 7e9
    assert four_times_wider.cache.tiers["nvme"].read_bytes_per_s == 4 * 7e9


def test_an_override_of_concurrency_removes_the_rate_for_good():
    scenario = load_valid_scenario({"workload.concurrency": 4})

    overridden_again = scenario.with_overrides({"serving.tensor_parallel": 4})

    assert overridden_again.workload.rate is None


def test_the_engines_default_batch_size_follows_an_override_of_hbm():
    scenario = load_valid_scenario().with_overrides({"hardware.hbm.capacity": "40 GB"})

    assert scenario.serving.max_num_seqs == 256  # vLLM's default on a small accelerator


def test_an_override_of_a_hardware_figure_is_noted_in_its_source():
    scenario = load_valid_scenario().with_overrides({"hardware.hbm.capacity": "40 GB"})

    assert scenario.hardware.hbm.source.endswith("set by the user: capacity")


def test_a_choice_may_be_spelled_in_other_usual_ways():
    overrides = {"cache.eviction": "S3-FIFO", "serving.kv_dtype": "bfloat16"}

    scenario = sim.load_scenario("starter", overrides)

    assert scenario.cache.eviction.kind == "s3fifo"
    assert scenario.serving.kv_dtype == "bf16"


def test_a_path_in_an_override_may_start_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("base: qwen3-8b\nlayers: 3\n")

    scenario = sim.load_scenario("starter", {"model": "mine.yaml"})

    assert scenario.model.layers == 3


def test_a_minimal_hardware_profile_beside_the_scenario_runs_with_a_warning(scenario_path):
    profile = "flops: {bf16: 500 TFLOP/s}\nhbm: {capacity: 64 GB, bandwidth: 2 TB/s}\n"
    scenario_path.with_name("mine.yaml").write_text(profile)
    scenario_path.write_text(VALID_YAML.replace("h100-sxm", "mine.yaml"))

    result = at_load(sim.load_scenario(scenario_path))

    assert "unchecked: inherited from h100-sxm" in " ".join(result.warnings)


def test_a_hardware_profile_that_is_its_own_base_is_refused(scenario_path):
    scenario_path.with_name("mine.yaml").write_text("base: mine.yaml\n")
    scenario_path.write_text(VALID_YAML.replace("h100-sxm", "mine.yaml"))

    with pytest.raises(sim.InputError, match="circle"):
        sim.load_scenario(scenario_path)
