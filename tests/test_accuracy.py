"""`validate` and `calibrate` on step-time runs, and `probe`.

test_caching_studies.py tests the same commands on caching studies.
"""

import json
from itertools import product

import numpy as np
import pytest
from pytest import approx

import sim
from sim.decision.calibration.measurements import read_measurements
from sim.decision.calibration.run_builder import Setup
from sim.interfaces.report.text import to_yaml
from tests.toy import at_load

HEADER = "model,hardware,tensor_parallel,input_tokens,output_tokens,concurrency,ttft_ms,tpot_ms"
# The constants of the machine on which the runs are "measured". The shipped profile has others.
TRUE_CONSTANTS = {
    "linear_flops_share": 0.42,
    "linear_bandwidth_share": 0.66,
    "layer_time": "80 us",
    "request_time": "30 ms",
}


def uncached_metrics(workload, **sections):
    """Simulate prompts that share nothing, with 100 output tokens each."""
    data = {
        "model": "llama-3.1-8b",
        "workload": {"kind": "shared_prefix", "prefix_tokens": 0, "output_tokens": 100, **workload},
        "warmup": 0,
        **sections,
    }
    return at_load(sim.load_scenario(data)).policies["recompute"]


def measure_on_true_machine(tensor_parallel, prompt_tokens, clients):
    """Return the mean TTFT and TPOT of a closed loop, in milliseconds."""
    metrics = uncached_metrics(
        {"suffix_tokens": prompt_tokens, "concurrency": clients, "requests": 10 * clients},
        hardware={"base": "h100-sxm", "performance": TRUE_CONSTANTS},
        serving={"tensor_parallel": tensor_parallel},
        policies=["recompute"],
    )
    return metrics["ttft_s"]["mean"] * 1e3, metrics["tpot_s"]["mean"] * 1e3


@pytest.fixture(scope="module")
def true_latencies_ms():
    """The TTFT and TPOT for each tensor parallelism, prompt length and number of clients."""
    settings = product((1, 2, 4), (1000, 6000), (1, 4, 12, 24))
    return {setting: measure_on_true_machine(*setting) for setting in settings}


def write_runs(path, latencies_ms, noise=0):
    rng = np.random.default_rng(0)
    lines = [HEADER]
    for (tensor_parallel, prompt_tokens, clients), (ttft_ms, tpot_ms) in latencies_ms.items():
        ttft_ms *= rng.lognormal(0, noise)
        tpot_ms *= rng.lognormal(0, noise)
        setting = f"llama-3.1-8b,h100-sxm,{tensor_parallel},{prompt_tokens},100,{clients}"
        lines.append(f"{setting},{ttft_ms},{tpot_ms}")
    path.write_text("\n".join(lines) + "\n")
    return path


def test_a_fit_to_noisy_runs_predicts_the_noiseless_ones(tmp_path, cli, true_latencies_ms):
    noisy_runs = write_runs(tmp_path / "noisy.csv", true_latencies_ms, noise=0.03)
    clean_runs = write_runs(tmp_path / "clean.csv", true_latencies_ms)

    (fit,) = cli("calibrate", noisy_runs, "--out", "fit", "--json")["profiles"]
    errors = cli(
        "validate", clean_runs, "--hardware", "fit/h100-sxm.yaml", "--out", "plot", "--json"
    )

    assert fit["before"]["tpot_error"]["median"] > 0.15
    assert fit["after"]["tpot_error"]["median"] < 0.03
    assert errors["ttft_error"]["median"] < 0.02
    assert errors["tpot_error"]["median"] < 0.02
    assert errors["tpot_error"]["worst"] < 0.05
    assert (tmp_path / "plot" / "validate.png").exists()
    # A dense 16-bit model says nothing about experts or 8-bit kernels, so those constants stay.
    assert "expert_spread" in fit["undetermined"]
    assert "narrow_flops_share" in fit["undetermined"]
    for key in fit["undetermined"]:
        assert fit["profile"]["performance"][key] == fit["start"][key]


@pytest.mark.compiled_only
def test_a_run_that_is_left_out_does_not_affect_its_own_prediction(tmp_path, true_latencies_ms):
    on_one_gpu = [setting for setting in true_latencies_ms if setting[0] == 1]
    on_two_gpus = [(2, 1000, 1), (2, 6000, 1)]
    runs = {setting: true_latencies_ms[setting] for setting in on_one_gpu + on_two_gpus}

    def predicted_tpots_s(last_tpot_ms):
        last_ttft_ms, _ = runs[on_two_gpus[-1]]
        changed_runs = runs | {on_two_gpus[-1]: (last_ttft_ms, last_tpot_ms)}
        path = write_runs(tmp_path / "runs.csv", changed_runs)
        rows = sim.validate(path, leave_out="tensor_parallel").rows
        return [row["predicted_tpot_s"] for row in rows]

    before = predicted_tpots_s(last_tpot_ms=9)
    after = predicted_tpots_s(last_tpot_ms=18)

    assert before[-2:] == after[-2:]  # the runs on two GPUs
    assert before[0] != after[0]  # a run on one GPU, whose fit saw the changed run


def write_vllm_result(folder, arrivals):
    result = {
        "model_id": "meta-llama/Llama-3.1-8B-Instruct",
        "completed": 40,
        "total_input_tokens": 40_000,
        "total_output_tokens": 4000,
        "mean_ttft_ms": 100,
        "mean_tpot_ms": 10,
    }
    path = folder / "bench.json"
    path.write_text(json.dumps(result | arrivals))
    return path


# How `vllm bench serve` records a load, and how a scenario writes the same load.
VLLM_LOADS = [
    ({"request_rate": "inf", "max_concurrency": 4}, {"concurrency": 4}),
    ({"request_rate": 2.0, "max_concurrency": None}, {"rate": 2}),
]


@pytest.mark.parametrize(("recorded_load", "load"), VLLM_LOADS)
def test_a_result_of_vllm_bench_serve_is_replayed_with_its_load(tmp_path, recorded_load, load):
    expected = uncached_metrics({"suffix_tokens": 1000, "requests": 40, **load}, hardware="h200")

    (row,) = sim.validate(write_vllm_result(tmp_path, recorded_load), hardware="h200").rows

    measured_tpot_s = 0.01
    assert row["predicted_ttft_s"] == approx(expected["ttft_s"]["mean"])
    assert row["tpot_error"] == approx(expected["tpot_s"]["mean"] / measured_tpot_s - 1)


@pytest.mark.parametrize("recorded_load", [recorded_load for recorded_load, _ in VLLM_LOADS])
def test_a_result_of_vllm_bench_serve_needs_its_hardware_named(tmp_path, recorded_load):
    with pytest.raises(sim.InputError, match="--hardware"):
        sim.validate(write_vllm_result(tmp_path, recorded_load))


def test_the_shipped_profiles_predict_public_closed_loops(public):
    errors = sim.validate(public("measurements/closed_loop.csv")).to_dict()["models"]

    assert errors["llama-3.1-70b"]["tpot_error"]["median"] <= 0.06
    assert errors["qwen3-32b"]["tpot_error"]["median"] <= 0.12
    assert errors["gpt-oss-120b"]["tpot_error"]["median"] <= 0.2
    assert errors["deepseek-v3"]["tpot_error"]["median"] <= 0.2
    assert errors["llama-3.1-70b"]["ttft_error"]["median"] <= 0.1


def test_the_shipped_profiles_predict_a_public_table_of_requests(public):
    (row,) = sim.validate(public("measurements/rtx4090_llama8b_requests.csv")).rows

    assert row["predicted_ttft_s"] == approx(65.46, rel=0.1)
    assert row["predicted_tpot_s"] == approx(0.0324, rel=0.1)


@pytest.mark.parametrize(
    ("column", "value"), [("mode", "aggregated"), ("protocol", "http"), ("source", "my lab")]
)
def test_an_extra_column_of_the_users_own_changes_nothing(tmp_path, column, value):
    header = "model,hardware,input_tokens,output_tokens,concurrency,ttft_ms,tpot_ms"
    row = "qwen3-8b,h200,99,9,2,20,5"
    (tmp_path / "plain.csv").write_text(f"{header}\n{row}\n")
    (tmp_path / "extra.csv").write_text(f"{header},{column}\n{row},{value}\n")

    plain, extra = read_measurements([tmp_path / "plain.csv", tmp_path / "extra.csv"], Setup())

    assert extra.noise == plain.noise
    assert extra.scenario.to_dict() == plain.scenario.to_dict()


@pytest.fixture(scope="module")
def rows_of_two_formats(tmp_path_factory):
    """Validate a batch with only a duration, together with a table of two models' requests."""
    folder = tmp_path_factory.mktemp("formats")
    (folder / "batch.csv").write_text(
        "model,hardware,arrival,input_tokens,output_tokens,requests,duration_s,ttft_ms,tpot_ms\n"
        "qwen3-8b,h200,all_at_once,100,50,4,2,,\n"
    )
    (folder / "requests.csv").write_text(
        "model,arrival_s,input_tokens,output_tokens,ttft_s,e2e_s\n"
        "qwen3-8b,0,100,9,0.02,0.07\n"
        "qwen3-8b,1,100,9,0.02,0.07\n"
        "qwen3-14b,0,100,9,0.02,0.07\n"
        "qwen3-14b,1,100,9,0.02,0.07"
    )
    return sim.validate(folder / "batch.csv", folder / "requests.csv", hardware="h200").rows


def test_the_duration_of_a_batch_gives_its_throughput(rows_of_two_formats):
    batch = rows_of_two_formats[0]

    assert batch["measured_output_tokens_per_s"] == 100  # 4 requests of 50 tokens in 2 s


def test_a_table_of_requests_gives_a_run_for_each_model(rows_of_two_formats):
    runs = rows_of_two_formats[1:]

    assert [run["model"] for run in runs] == ["qwen3-8b", "qwen3-14b"]
    assert [len(run["requests"]["measured_ttft_s"]) for run in runs] == [2, 2]


def test_probe_writes_a_profile_that_loads(tmp_path):
    pytest.importorskip("torch", reason="probe needs the 'probe' extra")

    result = sim.probe(tmp_path)

    assert list(tmp_path.iterdir()) == []  # it removed its test files
    assert min(result.measured.values()) > 0
    profile_path = tmp_path / "probed.yaml"
    profile_path.write_text(to_yaml(result.profile))
    tiny_model = {"base": "llama-3.1-8b", "layers": 1}
    (sizes,) = sim.size(tiny_model, tokens=1, hardware=profile_path).models
    assert sizes["conversations"]
