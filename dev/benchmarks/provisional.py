"""How often the provisional decision is the final one, on the shipped scenarios and on generated
ones.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import sim
from sim.decision.fleet_tests.offered_load import offered_load
from sim.decision.fleet_tests.slo_test import Rigour
from sim.decision.runner.runner import Runner
from sim.inputs.spec import catalog
from tests.advice import KINDS, decide, generated


def _choice(decision: dict[str, Any]) -> tuple[Any, Any]:
    option = decision["recommended"]
    return (option["accelerators"], option["tiers"]) if option else (None, {})


def check(name: str, number: int | None) -> tuple[bool, bool, bool] | None:
    """Return whether the two agree on the tiers to have, on the accelerators too, and on the tiers'
    sizes too.
    """
    with tempfile.TemporaryDirectory() as folder:
        scenario = (
            sim.load_scenario(name) if number is None else generated(name, number, Path(folder))
        )
        if scenario.serving.changes or offered_load(scenario) is None:
            return None
        runner = Runner(jobs=1)
        first = _choice(decide(scenario, Rigour.ROUGH, runner))
        final = _choice(decide(scenario, Rigour.FULL, runner))
    print(f"{name} {number}: {first}, and then {final}", flush=True)
    same_tiers = first[1].keys() == final[1].keys()
    return same_tiers, same_tiers and first[0] == final[0], first == final


def main() -> None:
    cases = [*product(KINDS, range(4)), *product(catalog.names(catalog.SCENARIOS), [None])]
    with ProcessPoolExecutor() as pool:
        results = list(filter(None, pool.map(check, *zip(*cases, strict=True))))
    tiers, fleets, sizes = map(sum, zip(*results, strict=True))
    print(
        f"Of {len(results)}, {tiers} have the same tiers, {fleets} the same fleet too, and {sizes} "
        "the same sizes too."
    )


if __name__ == "__main__":
    main()
