"""Checks the search for capacity against long plain runs, for each shipped kind of open-loop workload."""

import argparse

import sim
from sim.spec.workload import endless_parts

SCENARIOS = ("llama70b_h100", "chat", "rag", "agent", "mix")
FACTORS = (0.9, 1.2)


def plain_run(scenario: sim.Scenario, policy: str, load_factor: float, seconds: float) -> dict:
    """Run with another seed and from empty caches, leaving out the first third, as a user would check it."""
    overrides: dict = {"policies": [policy], "warmup": 1 / 3, "seed": 7}
    for i, part in enumerate(endless_parts(scenario.workload)):
        at = f"workload.parts.{i}" if scenario.workload.kind == "mix" else "workload"
        rate = part.rate * load_factor
        overrides |= {f"{at}.rate": rate, f"{at}.{part.session_key}": round(rate * seconds)}
    return sim.run(scenario.with_overrides(overrides), capacity=False, stress=False).policies[policy]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--requests", type=int, default=40_000, help="of each plain run")
    options = parser.parse_args()
    print(f"{'':25} max_rate  error  in SLO at {FACTORS[0]} and {FACTORS[1]} times that")
    for name in options.scenarios:
        scenario = sim.load_scenario(name, {"policies": ["recompute", "hbm", "load"]})
        (point,) = sim.sweep(scenario, {"seed": [0]}, capacity=True).points
        for policy, found in point["capacity"]["policies"].items():
            if not found["max_rate"]:
                print(f"{name:15}{policy:10} no rate meets the SLO")
                continue
            runs = [
                plain_run(
                    scenario, policy, f * found["max_load_factor"], options.requests / (f * found["max_requests_per_s"])
                )
                for f in FACTORS
            ]
            shares = "  ".join(f"{run['slo_attainment']:6.1%}{' (overloaded)' * run['overloaded']}" for run in runs)
            print(
                f"{name:15}{policy:10} {found['max_rate']:8.3g} {found['error']:6.1%}  {shares}  {found['limited_by']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
