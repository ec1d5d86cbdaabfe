"""Check autoscaling advice by simulating each advised fleet for a whole day with another seed."""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import NamedTuple

import sim
from sim.simulator.metrics.money import HOURS_PER_MONTH
from tests.advice import decide, whole_period

OTHER_SEED = 101
LOAD_PROFILES = {
    "office-day": "office-day",
    "worldwide-day": "worldwide-day",
    "steep": {"step": "1 h", "factors": [1, 1, 2, 8, 10, 10, 4, 1]},
}


class FleetCheck(NamedTuple):
    holds: bool  # whether the worst hour meets the SLO, on both the slow and the typical machine
    bill_error: float  # the relative error of the advised bill


def generated(number: int) -> sim.Scenario:
    """Draw a scenario from the seed `number`: chats if it is odd, and shared prefixes otherwise."""
    draw = random.Random(number)
    if number % 2:
        workload = {"kind": "chat", "conversations": 100, "turns": 4, "user_tokens": 1000}
        workload |= {"think_time": 20, "rate": round(draw.uniform(0.15, 0.3), 2)}
    else:
        workload = {"kind": "shared_prefix", "prefixes": draw.choice([60, 1000])}
        workload |= {"prefix_tokens": 4000, "rate": round(draw.uniform(0.8, 1.5), 1)}
    scaling = {
        "max_replicas": 20,
        "target": {"running": draw.choice([3, 6, 12])},
        "start_time": draw.choice([60, 300]),
    }
    profile = list(LOAD_PROFILES.values())[number % len(LOAD_PROFILES)]
    data = {
        "model": "llama-3.1-8b",
        "hardware": "l40s",
        "serving": {"autoscaling": scaling},
        "cache": {"tiers": {"dram": {}}},
        "workload": workload | {"profile": profile},
        "policies": ["hbm", "load"],
    }
    return sim.load_scenario(data)


def check(number: int) -> list[FleetCheck]:
    scenario = generated(number)
    decision = decide(scenario)
    results = []
    for option in decision["scaled"]["options"]:
        typical = whole_period(option, OTHER_SEED)
        slow = whole_period(option, OTHER_SEED, decision["margin"])
        worst_hour = min(run["worst_hour_slo_attainment"] for run in (typical, slow))
        simulated_usd_per_month = typical["usd_per_hour"] * HOURS_PER_MONTH
        bill_error = option["usd_per_month"] / simulated_usd_per_month - 1
        print(
            f"Day {number}, tiers {list(option['tiers'])}: {worst_hour:.1%} meet the SLO in the "
            f"worst hour, and the bill is off by {bill_error:+.1%}.",
            flush=True,
        )
        results.append(FleetCheck(worst_hour >= scenario.slo.attainment, bill_error))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=12)
    with ProcessPoolExecutor() as pool:
        by_day = list(pool.map(check, range(parser.parse_args().days)))
    results = [result for day in by_day for result in day]
    errors = [abs(result.bill_error) for result in results]
    autoscaled_days = [day for day in by_day if day]
    print(f"{len(autoscaled_days)} of {len(by_day)} days have an autoscaled fleet.")
    print(f"{sum(result.holds for result in results)} of {len(results)} such fleets met the SLO.")
    print(f"Bills were off by {median(errors):.1%} in the median, and {max(errors):.1%} at most.")


if __name__ == "__main__":
    main()
