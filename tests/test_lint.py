"""Slips at the command line and in a scenario: nothing is lost, and nothing odd passes in
silence.
"""

import json

import pytest

import sim
from tests.toy import at_load

TRACE = "TIMESTAMP,ContextTokens,GeneratedTokens\n" + "".join(
    f"2023-11-16 18:17:{i:02d},500,5\n" for i in range(20)
)
SMALL = {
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


def scenario_of(path):
    return json.dumps(SMALL | {"workload": {"kind": "trace", "path": path}})


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"scenario.yaml": json.dumps(SMALL)}, "run scenario.yaml --out ."),
        (
            {"mine.yaml": scenario_of("requests.csv"), "requests.csv": TRACE},
            "run mine.yaml --out .",
        ),
        ({"mine.yaml": scenario_of("t.csv"), "t.csv": TRACE}, "run mine.yaml --timeline t.csv"),
        (
            {"mine.yaml": scenario_of("sweep.csv"), "sweep.csv": TRACE},
            "sweep mine.yaml --vary seed=1,2 --out .",
        ),
        ({"scenario.yaml": json.dumps(SMALL)}, "plan scenario.yaml --out ."),
        ({"summary.json": TRACE}, "trace summary.json --out ."),
        ({"summary.json": TRACE}, "price summary.json --set workload.reuse.share=0.5 --out ."),
        ({"mine.yaml": json.dumps(SMALL)}, "trace mine.yaml --export mine.yaml"),
        ({"summary.json": "base: llama-3.1-8b"}, "size summary.json --out ."),
        (
            {
                "mine.yaml": "{base: h200, name: mine}",
                "runs.csv": (
                    "model,input_tokens,output_tokens,concurrency,ttft_ms,tpot_ms\n"
                    "qwen3-8b,99,9,1,30,6\n"
                ),
            },
            "calibrate runs.csv --hardware mine.yaml --out .",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_command_overwrites_its_input(cli, tmp_path, files, command):
    if command.startswith("size"):
        files = {
            "summary.json": json.dumps(
                {
                    "model_type": "llama",
                    "num_hidden_layers": 1,
                    "hidden_size": 8,
                    "num_attention_heads": 1,
                    "intermediate_size": 8,
                    "vocab_size": 8,
                }
            )
        }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    told = cli(*command.split(), status=2).stderr
    assert "overwrite" in told or "replace the input" in told
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_breakeven_needs_no_scenario(cli):
    alone = cli(
        "breakeven",
        "--model",
        "llama-3.1-70b",
        "--hardware",
        "h100-sxm",
        "--tensor-parallel",
        4,
        "--json",
    )
    assert (
        alone["prefixes"]
        == cli("breakeven", "starter", "--idle", "--set", "cache=null", "--json")["prefixes"]
    )
    assert cli("breakeven", "--model", "llama-3.1-405b", "--hardware", "h200", "--json")["tiers"][
        "dram"
    ]["breakeven_tokens"]
    assert "--model and --hardware" in cli("breakeven", "--model", "qwen3-8b", status=2).stderr


def test_a_stated_unit_beats_a_guess(tmp_path):
    (tmp_path / "t.csv").write_text("time_ms,i,o\n1000000000,5,5\n1000001000,5,5\n")
    lines = [
        {"timestamp": t, "input_length": 5, "output_length": 5, "hash_ids": [1]}
        for t in (10**9, 10**9 + 1000)
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, lines)) + "\n")
    columns = {"time": "time_ms", "prompt_tokens": "i", "output_tokens": "o"}
    assert sim.trace(tmp_path / "t.csv", columns=columns).figures["duration_s"] == 1
    assert sim.trace(tmp_path / "t.jsonl").figures["duration_s"] == 1


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"workload.zipf_exponent": 2, "workload.order": "random"}, "no effect with order: random"),
        ({"warmup": 0.999}, "leaves about 1 of the requests"),
        ({"cache.tiers.nvme.capacity": "500 TB"}, "tiers in NVMe (500 TB) are larger"),
        ({"serving.kv_capacity_tokens": "100M"}, "kv_capacity_tokens is more than"),
    ],
)
def test_a_likely_slip_is_warned_of(changes, warning):
    for overrides, expected in ((changes, True), ({}, False)):
        assert (
            warning in " ".join(at_load(sim.load_scenario(SMALL, overrides), stress=False).warnings)
        ) is expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("workload.prefix_tokens=4.000", "4.000 is ambiguous; write 4000 or 4"),
        ("workload.zipf_exponent=2", "has no effect without `order: zipf`"),
        ("cache.tiers.weka={capacity: 1 TB, read_bandwidth: 7 GB/s}", "needs a medium"),
        ("workload.prefix_tokens=200000", "past the 131,072 of llama-3.1-8b's context"),
    ],
)
@pytest.mark.parametrize("command", ["run", "plan"])
def test_a_slip_that_would_size_a_fleet_for_something_else_is_refused(
    cli, tmp_path, command, change, cause
):
    (tmp_path / "small.yaml").write_text(json.dumps(SMALL))
    assert cause in cli(command, "small.yaml", "--set", change, status=2).stderr


def test_a_thousands_point_in_a_file_is_refused_with_its_line(tmp_path):
    path = tmp_path / "slip.yaml"
    path.write_text("model: qwen3-8b\nhardware: h200\nworkload:\n  prefix_tokens: {mean: 4.000}\n")
    with pytest.raises(sim.InputError, match=r"line 4.*4\.000 is ambiguous"):
        sim.load_scenario(path)


def test_a_tier_from_the_catalog_needs_no_medium():
    scenario = sim.load_scenario(SMALL, {"cache.tiers.lustre": {"base": "fsx-lustre-125"}})
    assert scenario.cache.tiers["lustre"].medium == "remote"
    assert not any("medium" in warning for warning in at_load(scenario, stress=False).warnings)


def test_messages_and_figures_read_as_meant(cli):
    assert (
        "did you mean 'h100-sxm'" in cli("size", "qwen3-8b", "--hardware", "h100", status=2).stderr
    )
    roomy, usual = (
        cli("size", "qwen3-8b", "--hardware", each, "--json")["models"][0]
        for each in ("{base: h200, hbm: {capacity: 300 GB}}", "h200")
    )
    assert roomy["kv_capacity_tokens"] > 2 * usual["kv_capacity_tokens"]
    assert "1,026 B" in cli("size", "kimi-k2.5").stdout
    assert (
        "10,000"
        in cli("sweep", "starter", "--vary", "workload.rate=1..2:1000000000", status=2).stderr
    )


def test_in_a_notebook():
    result = at_load(sim.load_scenario(SMALL), stress=False)
    assert (
        len(repr(result)) < 1500
        and repr(result).startswith(result.verdict["text"][:30])
        and "hit_rate" in repr(result)
    )
    assert set(dir(sim)) == {*sim.__all__, "__version__"}
