"""`plan` over about 200 set-ups, beside the runs that searching each of them in full would take."""

import random
import tempfile
import time
from pathlib import Path
from statistics import fmean

import sim
from sim.decision.runner.runner import Runner
from sim.decision.sizing.variants import list_variants
from sim.inputs.workload.build import build_workload
from tests.advice import sizing_of

AXES = {"hardware": ["h100-sxm", "h200"], "serving.kv_dtype": ["bf16", "fp8"]}
SHAPES = [4, 8]
SAMPLE = 6  # variants, since all of them take ten minutes


def _runs_in(folder: str) -> int:
    return len(list(Path(folder).iterdir()))


def _runs_in_full(scenario: sim.Scenario) -> int:
    with tempfile.TemporaryDirectory() as folder:
        sizing_of(scenario, runner=Runner(keep=folder))
        return _runs_in(folder)


def main() -> None:
    scenario = sim.load_scenario("llama70b_h100", {"policies": ["hbm", "load"]})
    with tempfile.TemporaryDirectory() as folder:
        started_s = time.perf_counter()
        result = sim.plan(scenario, vary=AXES, tensor_parallel=SHAPES, keep=folder)
        seconds, runs = time.perf_counter() - started_s, _runs_in(folder)
    print(f"{result.found.setups} set-ups take {runs} runs and {seconds:.0f} s.", flush=True)
    longest = max(
        build_workload(scenario.workload, 0).requests, key=lambda each: each.prompt_tokens
    )
    variants = list_variants(scenario, AXES, SHAPES, longest)
    each_runs = fmean(
        _runs_in_full(variant.scenario) for variant in random.Random(0).sample(variants, SAMPLE)
    )
    in_full = each_runs * len(variants)
    print(
        f"In full they would take about {in_full:.0f}, by a sample of {SAMPLE}: "
        f"{runs / in_full:.0%} of that."
    )


if __name__ == "__main__":
    main()
