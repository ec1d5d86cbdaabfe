"""A user's mistake on the command line or in a scenario loses no file and never passes silently."""

import json

import pytest

import sim
from tests.toy import at_load

SMALL_SCENARIO = {
    "model": "llama-3.1-8b",
    "hardware": "h100-sxm",
    "policies": ["hbm", "load"],
    "workload": {
        "kind": "shared_prefix",
        "prefix_tokens": 500,
        "output_tokens": 5,
        "requests": 200,
        "rate": 2,
    },
}
SCENARIO_TEXT = json.dumps(SMALL_SCENARIO)  # JSON is valid YAML
TRACE_CSV = "TIMESTAMP,ContextTokens,GeneratedTokens\n" + "".join(
    f"2023-11-16 18:17:{second:02d},500,5\n" for second in range(20)
)
MEASURED_RUNS_CSV = (
    "model,input_tokens,output_tokens,concurrency,ttft_ms,tpot_ms\nqwen3-8b,99,9,1,30,6\n"
)
HUGGING_FACE_CONFIG = json.dumps(
    {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": 8,
        "num_attention_heads": 1,
        "intermediate_size": 8,
        "vocab_size": 8,
    }
)


def scenario_with_trace(trace_name):
    """Return the files of a scenario called mine.yaml and of the trace that it reads."""
    scenario = SMALL_SCENARIO | {"workload": {"kind": "trace", "path": trace_name}}
    return {"mine.yaml": json.dumps(scenario), trace_name: TRACE_CSV}


# Each command would write an output file with the same name as one of its input files.
INPUT_FILES_BY_COMMAND = {
    "run scenario.yaml --out .": {"scenario.yaml": SCENARIO_TEXT},
    "run mine.yaml --out .": scenario_with_trace("requests.csv"),
    "run mine.yaml --timeline t.csv": scenario_with_trace("t.csv"),
    "sweep mine.yaml --vary seed=1,2 --out .": scenario_with_trace("sweep.csv"),
    "plan scenario.yaml --out .": {"scenario.yaml": SCENARIO_TEXT},
    "trace summary.json --out .": {"summary.json": TRACE_CSV},
    "price summary.json --set workload.reuse.share=0.5 --out .": {"summary.json": TRACE_CSV},
    "trace mine.yaml --export mine.yaml": {"mine.yaml": SCENARIO_TEXT},
    "size summary.json --out .": {"summary.json": HUGGING_FACE_CONFIG},
    "calibrate runs.csv --hardware mine.yaml --out .": {
        "mine.yaml": "{base: h200, name: mine}",
        "runs.csv": MEASURED_RUNS_CSV,
    },
}


@pytest.mark.parametrize("command", INPUT_FILES_BY_COMMAND)
def test_no_command_overwrites_its_input(cli, tmp_path, command):
    input_files = INPUT_FILES_BY_COMMAND[command]
    for name, text in input_files.items():
        (tmp_path / name).write_text(text)

    message = cli(*command.split(), status=2).stderr

    assert "overwrite" in message or "replace the input" in message
    files_afterwards = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files_afterwards == input_files


def warnings_of(overrides):
    scenario = sim.load_scenario(SMALL_SCENARIO, overrides)
    return " ".join(at_load(scenario, stress=False).warnings)


@pytest.fixture(scope="module")
def plain_result():
    return at_load(sim.load_scenario(SMALL_SCENARIO), stress=False)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"workload.zipf_exponent": 2, "workload.order": "random"}, "no effect with order: random"),
        ({"warmup": 0.999}, "leaves about 1 of the requests"),
        ({"cache.tiers.nvme.capacity": "500 TB"}, "tiers in NVMe (500 TB) are larger"),
        ({"serving.kv_capacity_tokens": "100M"}, "kv_capacity_tokens is more than"),
    ],
)
def test_a_likely_mistake_adds_a_warning(plain_result, overrides, warning):
    assert warning not in " ".join(plain_result.warnings)
    assert warning in warnings_of(overrides)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("workload.prefix_tokens=4.000", "4.000 is ambiguous; write 4000 or 4"),
        ("workload.zipf_exponent=2", "has no effect without `order: zipf`"),
        ("cache.tiers.weka={capacity: 1 TB, read_bandwidth: 7 GB/s}", "needs a medium"),
        ("workload.prefix_tokens=200000", "past the 131,072 of llama-3.1-8b's context"),
    ],
)
@pytest.mark.parametrize("command", ["run", "plan"])
def test_a_mistake_that_would_size_the_wrong_fleet_is_refused(
    cli, tmp_path, command, override, cause
):
    (tmp_path / "small.yaml").write_text(SCENARIO_TEXT)

    message = cli(command, "small.yaml", "--set", override, status=2).stderr

    assert cause in message


def test_a_thousands_point_in_a_file_is_refused_with_its_line(tmp_path):
    path = tmp_path / "mistake.yaml"
    path.write_text("model: qwen3-8b\nhardware: h200\nworkload:\n  prefix_tokens: {mean: 4.000}\n")

    with pytest.raises(sim.InputError, match=r"line 4.*4\.000 is ambiguous"):
        sim.load_scenario(path)


def test_a_tier_from_the_catalog_needs_no_medium():
    overrides = {"cache.tiers.lustre": {"base": "fsx-lustre-125"}}

    scenario = sim.load_scenario(SMALL_SCENARIO, overrides)

    assert scenario.cache.tiers["lustre"].medium == "remote"
    assert "medium" not in warnings_of(overrides)


# By their size these times look like Unix seconds, but as milliseconds they are 1 s apart.
TIMES_MS = (1_000_000_000, 1_000_001_000)


def test_the_unit_in_a_columns_name_beats_a_guess(tmp_path):
    rows = [f"{time_ms},5,5\n" for time_ms in TIMES_MS]
    (tmp_path / "t.csv").write_text("time_ms,i,o\n" + "".join(rows))
    columns = {"time": "time_ms", "prompt_tokens": "i", "output_tokens": "o"}

    trace = sim.trace(tmp_path / "t.csv", columns=columns)

    assert trace.figures["duration_s"] == 1


def test_the_unit_of_the_mooncake_format_beats_a_guess(tmp_path):
    request = {"input_length": 5, "output_length": 5, "hash_ids": [1]}
    lines = [json.dumps({"timestamp": time_ms, **request}) + "\n" for time_ms in TIMES_MS]
    (tmp_path / "t.jsonl").write_text("".join(lines))

    trace = sim.trace(tmp_path / "t.jsonl")

    assert trace.figures["duration_s"] == 1


def test_breakeven_from_flags_matches_breakeven_from_a_scenario(cli):
    flags = ["--model", "llama-3.1-70b", "--hardware", "h100-sxm", "--tensor-parallel", 4]

    from_flags = cli("breakeven", *flags, "--json")
    from_scenario = cli("breakeven", "starter", "--idle", "--set", "cache=null", "--json")

    assert from_flags["prefixes"] == from_scenario["prefixes"]


def test_breakeven_needs_no_parallelism_flag_for_a_large_model(cli):
    result = cli("breakeven", "--model", "llama-3.1-405b", "--hardware", "h200", "--json")

    assert result["tiers"]["dram"]["breakeven_tokens"]


def test_breakeven_without_a_scenario_needs_the_hardware(cli):
    message = cli("breakeven", "--model", "qwen3-8b", status=2).stderr

    assert "--model and --hardware" in message


def test_an_incomplete_hardware_name_gets_its_completion_as_a_hint(cli):
    message = cli("size", "qwen3-8b", "--hardware", "h100", status=2).stderr

    assert "did you mean 'h100-sxm'" in message


def test_the_hardware_flag_takes_changes_to_a_base(cli):
    def kv_capacity_tokens(hardware):
        result = cli("size", "qwen3-8b", "--hardware", hardware, "--json")
        return result["models"][0]["kv_capacity_tokens"]

    enlarged_tokens = kv_capacity_tokens("{base: h200, hbm: {capacity: 300 GB}}")

    assert enlarged_tokens > 2 * kv_capacity_tokens("h200")


def test_a_figure_above_a_thousand_is_shown_without_an_exponent(cli):
    assert "1,026 B" in cli("size", "kimi-k2.5").stdout


def test_a_sweep_of_too_many_points_names_the_limit(cli):
    message = cli("sweep", "starter", "--vary", "workload.rate=1..2:1000000000", status=2).stderr

    assert "10,000" in message


def test_a_result_shows_a_short_summary_in_a_notebook(plain_result):
    shown = repr(plain_result)

    assert len(shown) < 1500
    assert shown.startswith(plain_result.verdict["text"][:30])
    assert "hit_rate" in shown


def test_tab_completion_lists_only_the_public_api():
    assert set(dir(sim)) == {*sim.__all__, "__version__"}
