"""The decision over a day beside that at a fixed rate, and its autoscaled bills beside whole
simulated days.
"""

import time

import sim
from sim.measure.money import HOURS_PER_MONTH
from sim.studies.run import RunResult


def _timed(scenario: sim.Scenario) -> tuple[RunResult, float]:
    started_s = time.process_time()
    return sim.run(scenario, jobs=1), time.process_time() - started_s


def main() -> None:
    scenario = sim.load_scenario("autoscaling")
    day, day_s = _timed(scenario)
    _, fixed_s = _timed(
        scenario.with_overrides({"workload.profile": None, "serving.autoscaling": None})
    )
    print(
        f"A day takes {day_s:.0f} CPU-seconds, and its mean rate {fixed_s:.0f}: "
        f"{day_s / fixed_s:.1f} times.",
        flush=True,
    )
    for option in day.decision["scaled"]["options"]:
        (whole,) = sim.run(
            sim.load_scenario(option["scenario"]), capacity=False, stress=False, jobs=1
        ).policies.values()
        usd = whole["usd_per_hour"] * HOURS_PER_MONTH
        print(
            f"Tiers {list(option['tiers'])}: ${option['usd_per_month']:,.0f} against ${usd:,.0f} "
            f"over {whole['requests']:,} requests ({option['usd_per_month'] / usd - 1:+.1%}); the "
            f"worst hour has {option['worst_hour_slo_attainment']:.0%} in the SLO against "
            f"{whole['worst_hour_slo_attainment']:.0%}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
