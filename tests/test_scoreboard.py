"""The published studies, the errors that the docs give for them, and how those are counted."""

import json

import pytest
from pytest import approx

import sim
from dev.tools import scoreboard
from sim.decision.calibration.caching_runs import read_arms
from sim.decision.calibration.measurements import Setup, read_measurements
from sim.decision.calibration.published import left_out_constants, published_studies
from sim.decision.calibration.scoreboard import caching_errors, caching_figures, weighted_median
from sim.decision.calibration.validate import predict_by_fleet
from sim.decision.runner.runner import Runner
from sim.inputs.files.yaml_reader import parse_yaml
from tests.conftest import ROOT

# `make test-scoreboard` runs the others too.
QUICK = [
    "kv-tier-bench",
    "lmcache-8b-h100",
    "lmcache-70b-undersized",
    "hicache-8b-a100-ssd",
    "hicache-8b-overlap",
]
# Lower a limit when its error falls. One that has to rise needs a reason.
LIMITS = {
    "tiers": {"ttft_error": 0.21, "speedup_error": 0.13, "false_alarms": 3, "missed_losses": 2},
    "routers": {"ttft_error": 0.15, "speedup_error": 0.21, "false_alarms": 0, "missed_losses": 4},
}


@pytest.fixture(scope="module")
def stored():
    return json.loads(scoreboard.STORED.read_text())


def test_the_readme_and_the_docs_give_the_stored_errors(stored):
    for path, text in scoreboard.pages(stored).items():
        assert path.read_text() == text, "run `make scoreboard`"


@pytest.mark.parametrize("source", QUICK)
def test_the_stored_errors_are_those_of_the_simulator(stored, source):
    arms = read_arms([ROOT / "catalog" / "studies" / f"{source}.yaml"], {})
    rows = Runner(jobs=1).drive(predict_by_fleet(arms, left_out_constants()))
    assert scoreboard.rounded(caching_errors(rows)) == stored["tiers"]["sources"][source], (
        "run `make scoreboard`"
    )


@pytest.mark.parametrize("kind", LIMITS)
def test_no_error_has_grown(stored, kind):
    found = stored[kind]
    errors = {key: found[key]["median"] for key in ("ttft_error", "speedup_error")}
    errors |= {
        "false_alarms": found["false_alarms"],
        "missed_losses": found["losses"] - found["losses_found"],
    }
    assert {key: error for key, error in errors.items() if error > LIMITS[kind][key]} == {}


def test_every_published_study_is_scored_and_says_where_it_is_from(stored):
    files = [parse_yaml(path.read_text(), path.name)[0] for path in published_studies()]
    assert all(file["published"] and file["setup"] and file["assumptions"] for file in files)
    assert {file["source"] for file in files} == {
        source for kind in stored.values() for source in kind["sources"]
    }
    assert {file.get("fleet", file["source"]) for file in files} == set(left_out_constants())


def test_a_source_with_many_figures_weighs_as_much_as_one_with_few():
    assert weighted_median([("many", 0.01)] * 100 + [("one", 0.2), ("other", 0.5)]) == 0.2
    assert weighted_median([("many", 0.1)] * 9 + [("one", 0.3)]) == approx(0.2)


def test_losses_and_false_alarms_are_counted_apart_beside_a_guess():
    def row(source, kind, measured, right):
        speedup = {"measured": measured, "predicted": 1, "error": 0.1}
        unmeasured = dict.fromkeys(
            ("ttft_s", "output_tokens_per_s", "throughput_gain", "connector", "saturated")
        )
        return unmeasured | {
            "source": source,
            "kind": kind,
            "speedup": speedup,
            "winner_right": right,
        }

    rows = [
        row("a", "tiers", 0.5, True),
        row("a", "tiers", 0.5, False),
        row("b", "tiers", 2, False),
        row("c", "routers", 9, True),
    ]
    tiers = caching_figures(rows)["kinds"]["tiers"]
    assert [tiers[key] for key in ("losses", "losses_found", "wins", "false_alarms")] == [
        2,
        1,
        1,
        1,
    ]
    # Each is guessed to be the other.
    assert tiers["speedup_error"]["guess"] == approx((3 + 0.75) / 2)


def test_the_published_studies_take_no_changes():
    with pytest.raises(sim.InputError, match="name a file"):
        sim.validate(hardware="h200")


@pytest.mark.parametrize(
    ("column", "value"), [("mode", "aggregated"), ("protocol", "http"), ("source", "my lab")]
)
def test_a_column_of_the_users_own_changes_nothing(tmp_path, column, value):
    header, line = (
        "model,hardware,input_tokens,output_tokens,concurrency,ttft_ms,tpot_ms",
        "qwen3-8b,h200,99,9,2,20,5",
    )
    (tmp_path / "plain.csv").write_text(f"{header}\n{line}\n")
    (tmp_path / "more.csv").write_text(f"{header},{column}\n{line},{value}\n")
    plain, more = read_measurements([tmp_path / "plain.csv", tmp_path / "more.csv"], Setup())
    assert (more.noise, more.scenario.to_dict()) == (plain.noise, plain.scenario.to_dict())


def test_a_batch_with_only_its_duration_and_requests_of_two_models(tmp_path):
    header = "model,hardware,arrival,input_tokens,output_tokens,requests,duration_s,ttft_ms,tpot_ms"
    (tmp_path / "batch.csv").write_text(f"{header}\nqwen3-8b,h200,all_at_once,100,50,4,2,,\n")
    lines = [
        f"{model},{arrival},100,9,0.02,0.07"
        for model in ("qwen3-8b", "qwen3-14b")
        for arrival in (0, 1)
    ]
    (tmp_path / "requests.csv").write_text(
        "\n".join(["model,arrival_s,input_tokens,output_tokens,ttft_s,e2e_s", *lines])
    )
    batch, *by_model = sim.validate(
        tmp_path / "batch.csv", tmp_path / "requests.csv", hardware="h200"
    ).rows
    assert batch["measured_output_tokens_per_s"] == 100
    assert [(row["model"], len(row["requests"]["measured_ttft_s"])) for row in by_model] == [
        ("qwen3-8b", 2),
        ("qwen3-14b", 2),
    ]
