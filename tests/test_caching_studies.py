"""`validate` and `calibrate` on caching studies: measurements with and without a cache."""

import pytest
from pytest import approx

import sim
from sim.inputs.files.yaml_reader import parse_yaml
from sim.interfaces.report.text import to_yaml
from tests.conftest import ROOT
from tests.toy import at_load

PUBLISHED_STUDIES = ROOT / "catalog" / "studies"
EXAMPLE_STUDIES = ROOT / "examples" / "studies.yaml"
ROWS_PER_STUDY = 4  # of a simulated study: two arms with two passes each


def test_an_undersized_tier_makes_ttft_slightly_worse():
    rows = sim.validate(PUBLISHED_STUDIES / "lmcache-70b-undersized.yaml").caching_rows

    second_pass = rows[-1]
    assert 0.97 < second_pass["speedup"]["predicted"] < 1


@pytest.fixture(scope="module")
def example_speedups():
    """The speed-up from the tier in the first and the second pass over the same documents."""
    rows = sim.validate(EXAMPLE_STUDIES).caching_rows
    return [row["speedup"] for row in rows if row["arm"] == "load"]


def test_storing_slows_the_first_pass_as_measured(example_speedups):
    first_pass, _ = example_speedups

    assert first_pass["predicted"] == approx(first_pass["measured"], abs=0.04)


def test_loading_speeds_up_the_second_pass_as_measured(example_speedups):
    _, second_pass = example_speedups

    assert abs(second_pass["error"]) < 0.15


def test_routing_by_stale_load_metrics_loses_to_random_routing_as_measured(tmp_path):
    # Cut the published study down to two arms and four stages. The scorers send every request to
    # the replica that last looked idle.
    file, _ = parse_yaml((PUBLISHED_STUDIES / "llm-d-qwen-2025.yaml").read_text(), "study")
    (study,) = file["studies"]
    del file["scenario"]["workload"]["stages"][4:]
    study["arms"] = [arm for arm in study["arms"] if arm["name"] in ("random", "load-scorers")]
    for arm in study["arms"]:
        arm["stages"] = arm["stages"][:4]
    (tmp_path / "studies.yaml").write_text(to_yaml(file))

    rows = sim.validate(tmp_path / "studies.yaml").caching_rows

    scorer_rows = rows[3:]  # three of the four stages were measured, and `random` comes first
    assert [row["winner_right"] for row in scorer_rows] == [True, True, True]


def simulated_study(document_tokens, true_connector, ttft_factor=1):
    """Return a study of two passes over 12 documents, as `true_connector` would serve them.

    The study says that it used LMCache. Its TTFTs are multiplied by `ttft_factor`.
    """
    scenario = {
        "model": "llama-3.1-8b",
        "hardware": "h100-sxm",
        "serving": {"kv_capacity_tokens": 4 * document_tokens},
        "workload": {
            "kind": "shared_prefix",
            "prefixes": 12,
            "prefix_tokens": document_tokens,
            "output_tokens": 20,
            "order": "cyclic",
            "stages": [{"concurrency": 2, "requests": 12}] * 2,
        },
        "policies": ["hbm", "load"],
        "cache": {"connector": "lmcache", "tiers": {"dram": {}}},
    }
    true_scenario = sim.load_scenario(scenario, {"cache.connector": true_connector})
    arms = []
    for name, metrics in at_load(true_scenario, stress=False).policies.items():
        stages = [
            {"ttft": stage["ttft_s"]["mean"] * ttft_factor, "duration": stage["duration_s"]}
            for stage in metrics["stages"]
        ]
        arms.append({"name": name, "stages": stages})
    return {"name": f"{document_tokens} tokens", "scenario": scenario, "arms": arms}


def write_two_studies(folder, true_connector="lmcache", second_ttft_factor=1, **file_keys):
    studies = [
        simulated_study(3000, true_connector),
        simulated_study(9000, true_connector, second_ttft_factor),
    ]
    path = folder / "studies.yaml"
    path.write_text(to_yaml({**file_keys, "studies": studies}))
    return path


def test_calibrate_writes_a_connector_that_is_as_slow_as_the_measured_one(tmp_path, cli):
    slow_connector = {"base": "lmcache", "load_share": 0.45, "store_share": 0.5}
    path = write_two_studies(tmp_path, slow_connector)

    fit = cli("calibrate", path, "--out", "fit", "--json")
    use_fitted_connector = "cache.connector=fit/lmcache-connector.yaml"
    validation = cli("validate", path, "--set", use_fitted_connector, "--out", "plot", "--json")

    error_before = fit["caching"]["before"]["speedup_error"]["worst"]
    assert fit["caching"]["after"]["speedup_error"]["worst"] < error_before / 2
    assert "load_share" in fit["connectors"][0]["fitted"]
    assert validation["caching"]["speedup_error"]["worst"] < error_before / 2
    assert (tmp_path / "plot" / "caching.png").exists()


def held_out_ttfts_s(path):
    rows = sim.validate(path, leave_out="study").caching_rows
    return [row["ttft_s"]["predicted"] for row in rows]


def test_the_studies_of_one_fleet_are_left_out_together(tmp_path):
    before = held_out_ttfts_s(write_two_studies(tmp_path, fleet="one"))
    after = held_out_ttfts_s(write_two_studies(tmp_path, second_ttft_factor=1.2, fleet="one"))

    assert before == after


def test_a_study_that_is_left_out_does_not_affect_its_own_prediction(tmp_path):
    before = held_out_ttfts_s(write_two_studies(tmp_path))
    after = held_out_ttfts_s(write_two_studies(tmp_path, second_ttft_factor=1.2))

    assert before[ROWS_PER_STUDY:] == after[ROWS_PER_STUDY:]  # the changed study
    assert before[:ROWS_PER_STUDY] != after[:ROWS_PER_STUDY]  # the other, whose fit saw the change


@pytest.mark.parametrize(
    ("correct", "mistake", "message"),
    [
        ("name: load", "name: lod", "line 19: studies.0.arms.1.name: .*did you mean 'load'"),
        ("prefixes: 51", "prefixs: 51", "line 11: workload.prefixs"),
        ("ttft: 751 ms", "ttft: 0", "must be above zero"),
        ("14.6 s}]", "14.6 s}, {ttft: 1}]", "no measured stage 3"),
    ],
)
def test_a_mistake_in_a_file_of_studies_is_named(tmp_path, correct, mistake, message):
    path = tmp_path / "studies.yaml"
    path.write_text(EXAMPLE_STUDIES.read_text().replace(correct, mistake))

    with pytest.raises(sim.InputError, match=message):
        sim.validate(path)
