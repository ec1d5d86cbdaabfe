"""Load profiles, which vary the request rate over time, and sizing a fixed fleet for their peak."""

import numpy as np
import pytest
from pytest import approx

import sim
from sim.decision.fleet_tests.busy_hours import peak_of
from sim.inputs.workload.profile import LoadShape
from tests.advice import decide
from tests.changing import CHATS, DAY, RAMP, simulate
from tests.toy import at_load, documents, scenario, script


@pytest.fixture(scope="module", params=["auto", 0], ids=["with warm-up", "without warm-up"])
def ramp_on_ample_fleet(request):
    warmup = request.param
    changes = {
        "workload.rate": 1,
        "workload.profile": RAMP,
        "warmup": warmup,
        "serving.replicas": 3,
    }
    return simulate(changes)


def test_arrivals_follow_the_steps_of_the_profile(ramp_on_ample_fleet):
    rows, _ = ramp_on_ample_fleet
    step_edges_s = [0, 200, 400, 600, 900]  # The last step also counts arrivals just after its end.

    arrivals_per_step, _ = np.histogram(rows.arrival_s, step_edges_s)

    assert arrivals_per_step == approx([100, 100, 200, 400], rel=0.2)


def test_a_run_measures_one_period_at_the_given_mean_rate(ramp_on_ample_fleet):
    _, metrics = ramp_on_ample_fleet

    assert metrics["requests"] == 800
    assert metrics["requests_per_s"] == approx(1, rel=0.05)


def test_rising_traffic_is_not_mistaken_for_an_overload(ramp_on_ample_fleet):
    _, metrics = ramp_on_ample_fleet

    assert not metrics["overloaded"]


def test_a_fleet_too_small_for_the_peak_is_overloaded():
    _, metrics = simulate({"workload.rate": 1, "workload.profile": RAMP}, policy="recompute")

    assert metrics["overloaded"]
    assert metrics["worst_hour_slo_attainment"] < 0.1
    assert metrics["slo_attainment"] > 0.1


def test_a_profile_does_not_change_the_think_time_within_a_session():
    rows, _ = simulate({"workload.profile": RAMP, "serving.replicas": 2}, CHATS)

    previous_turn_finished_s = rows.groupby("session").finished_s.shift()
    pauses_s = (rows.arrival_s - previous_turn_finished_s).dropna()
    assert pauses_s.to_numpy() == approx(CHATS["think_time"])


def test_a_profile_can_be_read_from_a_column_of_a_csv_file(tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("time;M-Small\n0;\n1;10\n2;30\n3;\n")
    profile = {"step": "10 min", "path": str(path), "column": "m-small"}

    workload = documents({"workload.profile": profile}).to_dict()["workload"]

    assert workload["profile"] == {"step": "600 s", "factors": [10, 30]}


def test_a_profile_can_be_chosen_by_name():
    profile = documents({"workload.profile": "office-day"}).workload.profile

    assert len(profile.factors) == 24


def test_a_profile_without_factors_takes_them_from_the_trace(tmp_path):
    # The trace has 10 requests in its first 100 s, and five times that rate afterwards.
    arrivals_s = [*range(0, 100, 10), *range(100, 202, 2)]
    requests = [(arrival_s, "A") for arrival_s in arrivals_s]
    redrawn_arrivals = {"rate": 0.3, "burstiness": 1000, "profile": {"step": 100}}
    workload = script(tmp_path, *requests) | redrawn_arrivals

    rows = at_load(scenario(workload, policies=["hbm"])).requests

    arrivals_in_first_step = (rows.arrival_s < 100).sum()
    assert arrivals_in_first_step == approx(10, abs=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workload.profile": {"step": 60, "factors": [0, 0]}}, "all zero"),
        ({"workload.profile": RAMP, "workload.concurrency": 4}, "shapes a rate"),
        ({"workload.profile": "ofice-day"}, "did you mean 'office-day'"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(changes, message):
    with pytest.raises(sim.InputError, match=message):
        documents(changes)


@pytest.mark.usefixtures("rough_search")
def test_a_fixed_fleet_is_sized_for_the_peak():
    def recommended(changes):
        return sim.run(documents(DAY | changes), stress=False, jobs=1).decision["recommended"]

    peak_rate = 2.5 * DAY["workload.rate"]

    for_constant_peak = recommended({"workload.profile": None, "workload.rate": peak_rate})
    for_profile = recommended({"workload.profile.step": "1 min"})

    assert for_profile["replicas"] == for_constant_peak["replicas"]
    assert for_profile["replicas"] > 1
    assert "profile" in for_profile["scenario"]["workload"]


def replicas_needed(mean_rate, step_s, factors):
    changes = {"workload.rate": mean_rate, "workload.profile": {"step": step_s, "factors": factors}}
    return decide(documents(DAY | changes))["recommended"]["replicas"]


@pytest.mark.usefixtures("rough_search")
def test_flat_traffic_needs_the_same_fleet_however_finely_it_was_counted():
    def replicas_if_counted_every(step_s):
        rate = 1.2
        steps_in_four_hours = 4 * 3600 // step_s
        counts = np.random.default_rng(0).poisson(rate * step_s, steps_in_four_hours)
        return replicas_needed(rate, step_s, counts.tolist())

    with_hourly_counts = replicas_if_counted_every(3600)

    assert with_hourly_counts > 1
    assert replicas_if_counted_every(60) == with_hourly_counts
    assert replicas_if_counted_every(10) == with_hourly_counts


@pytest.mark.usefixtures("rough_search")
def test_a_burst_of_one_minute_needs_fewer_replicas_than_the_same_rate_sustained():
    """The SLO must hold over the burst's whole hour, rather than within the burst itself."""
    flat = [1] * 180
    one_burst = [1] * 90 + [5] + [1] * 89

    without_burst = replicas_needed(1.2, step_s=60, factors=flat)
    with_burst = replicas_needed(1.2, step_s=60, factors=one_burst)
    always_at_burst_rate = replicas_needed(5 * 1.2, step_s=60, factors=flat)

    assert without_burst <= with_burst < always_at_burst_rate


@pytest.fixture
def steady_counts():
    """Return two hours of Poisson traffic at 2 requests a second, counted every 10 s."""
    return np.random.default_rng(0).poisson(20, 2 * 360).astype(float)


def highest_factor_sized_for(counts):
    """Return the highest step of the hours that sizing simulates, as a multiple of the mean."""
    peak = peak_of(LoadShape(10, counts.tolist()), 2, headroom=1.05)
    return max(hour.shape.peak for hour in peak.uneven_hours)


def test_random_scatter_in_the_counts_is_not_mistaken_for_bursts(steady_counts):
    assert steady_counts.max() > 1.6 * steady_counts.mean()
    assert highest_factor_sized_for(steady_counts) < 1.25


def test_a_real_burst_is_not_mistaken_for_scatter(steady_counts):
    counts = steady_counts.copy()
    counts[100:106] = 100  # one minute at five times the rate

    assert highest_factor_sized_for(counts) > 4
