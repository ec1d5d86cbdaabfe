"""`validate`, `calibrate` and `probe`."""

import json

import numpy as np
import pytest
from pytest import approx

import sim
from sim.inputs.files.yaml_reader import parse_yaml
from sim.interfaces.report.text import to_yaml
from tests.conftest import ROOT
from tests.toy import at_load

HEADER = "model,hardware,tensor_parallel,input_tokens,output_tokens,concurrency,ttft_ms,tpot_ms\n"
TRUTH = {
    "linear_flops_share": 0.42,
    "linear_bandwidth_share": 0.66,
    "layer_time": "80 us",
    "request_time": "30 ms",
}


def simulated_runs(folder, name, noise, constants=TRUTH):
    rng, text = np.random.default_rng(0), HEADER
    for ranks in (1, 2, 4):
        for prompt in (1000, 6000):
            for clients in (1, 4, 12, 24):
                workload = {
                    "kind": "shared_prefix",
                    "prefix_tokens": 0,
                    "suffix_tokens": prompt,
                    "output_tokens": 100,
                    "concurrency": clients,
                    "requests": 10 * clients,
                }
                data = {
                    "model": "llama-3.1-8b",
                    "hardware": {"base": "h100-sxm", "performance": constants},
                    "serving": {"tensor_parallel": ranks},
                }
                figures = at_load(
                    sim.load_scenario(
                        data | {"workload": workload, "warmup": 0, "policies": ["recompute"]}
                    )
                ).policies["recompute"]
                ttft, tpot = (
                    figures[key]["mean"] * 1e3 * rng.lognormal(0, noise)
                    for key in ("ttft_s", "tpot_s")
                )
                text += f"llama-3.1-8b,h100-sxm,{ranks},{prompt},100,{clients},{ttft},{tpot}\n"
    (folder / name).write_text(text)
    return folder / name


def test_a_fit_to_noisy_runs_predicts_the_noiseless_ones(tmp_path, cli):
    noisy, clean = (
        simulated_runs(tmp_path, "noisy.csv", 0.03),
        simulated_runs(tmp_path, "clean.csv", 0),
    )
    (fitted,) = cli("calibrate", noisy, "--out", "fit", "--json")["profiles"]
    assert (
        fitted["before"]["tpot_error"]["median"] > 0.15
        and fitted["after"]["tpot_error"]["median"] < 0.03
    )
    found = cli("validate", clean, "--hardware", "fit/h100-sxm.yaml", "--out", "plot", "--json")
    assert max(found[key]["median"] for key in ("ttft_error", "tpot_error")) < 0.02
    assert found["tpot_error"]["worst"] < 0.05 and (tmp_path / "plot" / "validate.png").exists()
    assert {"expert_spread", "narrow_flops_share"} <= set(fitted["undetermined"])
    assert all(
        fitted["profile"]["performance"][key] == fitted["start"][key]
        for key in fitted["undetermined"]
    )


@pytest.mark.compiled_only
def test_left_out_runs_are_unseen(tmp_path):
    path = simulated_runs(tmp_path, "runs.csv", 0)
    lines = path.read_text().splitlines()[:9] + path.read_text().splitlines()[9:17:4]
    predictions = []
    for scale in (1, 2):
        path.write_text("\n".join([*lines[:-1], f"{lines[-1].rsplit(',', 1)[0]},{9 * scale}"]))
        predictions.append(
            [
                row["predicted_tpot_s"]
                for row in sim.validate(path, leave_out="tensor_parallel").rows
            ]
        )
    assert predictions[0][-2:] == predictions[1][-2:] and predictions[0][0] != predictions[1][0]


@pytest.mark.parametrize(
    "arrivals",
    [{"request_rate": "inf", "max_concurrency": 4}, {"request_rate": 2.0, "max_concurrency": None}],
)
def test_the_json_of_vllm_bench_serve(tmp_path, arrivals):
    saved = {
        "model_id": "meta-llama/Llama-3.1-8B-Instruct",
        "completed": 40,
        "total_input_tokens": 40_000,
        "total_output_tokens": 4000,
    }
    (tmp_path / "bench.json").write_text(
        json.dumps(saved | arrivals | {"mean_ttft_ms": 100, "mean_tpot_ms": 10})
    )
    (row,) = sim.validate(tmp_path / "bench.json", hardware="h200").rows
    loop = {"concurrency": 4} if arrivals["max_concurrency"] else {"rate": 2}
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 0,
        "suffix_tokens": 1000,
        "output_tokens": 100,
        "requests": 40,
        **loop,
    }
    ran = at_load(
        sim.load_scenario(
            {"model": "llama-3.1-8b", "hardware": "h200", "workload": workload, "warmup": 0}
        )
    ).policies["recompute"]
    assert (row["predicted_ttft_s"], row["tpot_error"]) == approx(
        (ran["ttft_s"]["mean"], ran["tpot_s"]["mean"] / 0.01 - 1)
    )
    with pytest.raises(sim.InputError, match="--hardware"):
        sim.validate(tmp_path / "bench.json")


def test_the_shipped_profiles_against_public_runs(public):
    models = sim.validate(public("measurements/closed_loop.csv")).to_dict()["models"]
    limits = {"llama-3.1-70b": 0.06, "qwen3-32b": 0.12, "gpt-oss-120b": 0.2, "deepseek-v3": 0.2}
    assert all(models[name]["tpot_error"]["median"] <= limit for name, limit in limits.items())
    assert models["llama-3.1-70b"]["ttft_error"]["median"] <= 0.1
    (row,) = sim.validate(public("measurements/rtx4090_llama8b_requests.csv")).rows
    assert (row["predicted_ttft_s"], row["predicted_tpot_s"]) == approx((65.46, 0.0324), rel=0.1)


def test_probe_writes_a_profile_that_loads(tmp_path):
    pytest.importorskip("torch", reason="probe needs the 'probe' extra")
    result = sim.probe(tmp_path)
    assert not list(tmp_path.iterdir()) and min(result.measured.values()) > 0
    (tmp_path / "probed.yaml").write_text(to_yaml(result.profile))
    assert sim.size(
        {"base": "llama-3.1-8b", "layers": 1}, tokens=1, hardware=tmp_path / "probed.yaml"
    ).models[0]["conversations"]


def test_an_undersized_tier_gains_nothing_and_costs_a_little():
    *_, second_pass = sim.validate(
        ROOT / "catalog" / "studies" / "lmcache-70b-undersized.yaml"
    ).caching_rows
    assert 0.97 < second_pass["speedup"]["predicted"] < 1


def test_storing_costs_the_first_pass_what_was_measured():
    rows = sim.validate(ROOT / "examples" / "studies.yaml").caching_rows
    first, second = (row["speedup"] for row in rows if row["arm"] == "load")
    assert first["predicted"] == approx(first["measured"], abs=0.04) and abs(second["error"]) < 0.15


def test_scorers_on_stale_metrics_herd_and_lose_to_random_routing(tmp_path):
    file, _ = parse_yaml(
        (ROOT / "catalog" / "studies" / "llm-d-qwen-2025.yaml").read_text(), "study"
    )
    (study,) = file["studies"]
    del file["scenario"]["workload"]["stages"][4:]
    study["arms"] = [
        arm | {"stages": arm["stages"][:4]}
        for arm in study["arms"]
        if arm["name"] in ("random", "load-scorers")
    ]
    (tmp_path / "studies.yaml").write_text(to_yaml(file))
    assert [
        row["winner_right"] for row in sim.validate(tmp_path / "studies.yaml").caching_rows[3:]
    ] == [True] * 3


def simulated_studies(path, connector, scale=1):
    """Two passes over documents of two lengths, as that connector would serve them.

    `scale` spoils the second study.
    """
    studies = []
    for tokens in (3000, 9000):
        workload = {
            "kind": "shared_prefix",
            "prefixes": 12,
            "prefix_tokens": tokens,
            "output_tokens": 20,
            "order": "cyclic",
        }
        data = {
            "model": "llama-3.1-8b",
            "hardware": "h100-sxm",
            "serving": {"kv_capacity_tokens": 4 * tokens},
        }
        data |= {
            "workload": workload | {"stages": [{"concurrency": 2, "requests": 12}] * 2},
            "policies": ["hbm", "load"],
        }
        data["cache"] = {"connector": "lmcache", "tiers": {"dram": {}}}
        truth = at_load(
            sim.load_scenario(data, {"cache.connector": connector}), stress=False
        ).policies
        factor = scale if tokens == 9000 else 1
        arms = [
            {
                "name": name,
                "stages": [
                    {"ttft": s["ttft_s"]["mean"] * factor, "duration": s["duration_s"]}
                    for s in figures["stages"]
                ],
            }
            for name, figures in truth.items()
        ]
        studies.append({"name": f"{tokens} tokens", "scenario": data, "arms": arms})
    path.write_text(to_yaml({"studies": studies}))
    return path


def test_calibrate_finds_a_slower_connector_and_writes_one_that_loads(tmp_path, cli):
    path = simulated_studies(
        tmp_path / "s.yaml", {"base": "lmcache", "load_share": 0.45, "store_share": 0.5}
    )
    found = cli("calibrate", path, "--out", "fit", "--json")
    before, after = (
        found["caching"][when]["speedup_error"]["worst"] for when in ("before", "after")
    )
    assert after < before / 2 and "load_share" in found["connectors"][0]["fitted"]
    again = cli(
        "validate",
        path,
        "--set",
        "cache.connector=fit/lmcache-connector.yaml",
        "--out",
        "plot",
        "--json",
    )
    assert (
        again["caching"]["speedup_error"]["worst"] < before / 2
        and (tmp_path / "plot" / "caching.png").exists()
    )


def test_the_studies_of_one_fleet_are_left_out_together(tmp_path):
    predicted = []
    for scale in (1, 1.2):
        path = simulated_studies(tmp_path / "s.yaml", "lmcache", scale)
        path.write_text("fleet: one\n" + path.read_text())
        predicted.append(
            [
                row["ttft_s"]["predicted"]
                for row in sim.validate(path, leave_out="study").caching_rows
            ]
        )
    assert predicted[0] == predicted[1]


def test_a_study_that_is_left_out_is_unseen(tmp_path):
    predicted = []
    for scale in (1, 1.2):
        rows = sim.validate(
            simulated_studies(tmp_path / "s.yaml", "lmcache", scale), leave_out="study"
        ).caching_rows
        predicted.append([row["ttft_s"]["predicted"] for row in rows])
    assert predicted[0][4:] == predicted[1][4:] and predicted[0][:4] != predicted[1][:4]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("name: load", "name: lod", "line 19: studies.0.arms.1.name: .*did you mean 'load'"),
        ("prefixes: 51", "prefixs: 51", "line 11: workload.prefixs"),
        ("ttft: 751 ms", "ttft: 0", "must be above zero"),
        ("14.6 s}]", "14.6 s}, {ttft: 1}]", "no measured stage 3"),
    ],
)
def test_a_fault_in_a_file_of_studies_is_named(tmp_path, old, new, words):
    (tmp_path / "s.yaml").write_text(
        (ROOT / "examples" / "studies.yaml").read_text().replace(old, new)
    )
    with pytest.raises(sim.InputError, match=words):
        sim.validate(tmp_path / "s.yaml")
