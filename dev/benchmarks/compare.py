"""Compare the speed of the last release with that of this source, both plain and compiled.

The jobs are a trace replay, the README's main example, a sweep and the `trace` command.
"""

import argparse
import json
import tempfile
from pathlib import Path

from dev.benchmarks import aisimulate
from dev.benchmarks.builds import Build, set_up
from dev.benchmarks.measure import repeat_trace, replay_scenario

GRID = (
    "--vary",
    "workload.rate=0.5..5:10",
    "--vary",
    "cache.tiers.dram.read_bandwidth=1GB/s..100GB/s:10:log",
)
TIME_POLICIES = (
    "import json, sys; from {}.measure import policy_seconds;"
    "print(json.dumps(policy_seconds(json.loads(sys.argv[1]), 2)))"
)
FIRST_DECISION = (
    "import sim, sys;"
    "sim.run(sim.load_scenario('llama70b_h100'), jobs=1, so_far=lambda result: result.decision and "
    "sys.exit())"
)
REPLAY_ROUNDS = 5
Builds = tuple[Build, Build, Build]  # released, plain and compiled
Timings = dict[str, float]  # CPU seconds of each policy, and of "reading" the workload


def _best_timings(builds: Builds, scenario_json: str) -> dict[str, Timings]:
    """Return the best timings of each build, by its name.

    The builds take turns, so that a noisy minute on the machine affects all of them.
    """
    best: dict[str, Timings] = {build.name: {} for build in builds}
    for _ in range(REPLAY_ROUNDS):
        for build in builds:
            usage = build.run("-c", TIME_POLICIES.format(build.benchmarks), scenario_json)
            timings = best[build.name]
            for name, cpu_s in json.loads(usage.printed).items():
                timings[name] = min(cpu_s, timings.get(name, cpu_s))
    return best


def _report_whether_figures_match(builds: Builds, scenario_path: Path) -> None:
    _, plain, compiled = builds
    command = ("run", scenario_path, "--no-capacity", "--json")
    match = plain.command(*command).printed == compiled.command(*command).printed
    verdict = "the same" if match else "DIFFERENT"
    print(f"  The compiled build's figures are {verdict}.")


def replay(builds: Builds, trace: Path, folder: Path, aisimulate_program: str | None) -> None:
    scenario_json = json.dumps(replay_scenario(trace))
    requests = len(trace.read_text().splitlines())
    best = _best_timings(builds, scenario_json)
    aisimulate_s = None
    if aisimulate_program:
        aisimulate_s = aisimulate.replay_seconds(aisimulate_program, trace, folder)

    print("The replay, in requests a CPU-second:")
    for build_name, timings in best.items():
        rates = []
        for name, cpu_s in timings.items():
            speedup = best["released"][name] / cpu_s
            rates.append(f"{name} {requests / cpu_s:,.0f} ({speedup:.2f}x)")
        print(f"  {build_name}: {', '.join(rates)}")
        if aisimulate_s:
            speedup = aisimulate_s / (timings["load"] + timings["reading"])
            print(f"    with reading, `load` is {speedup:.0f}x AISimulate")
    if aisimulate_s:
        print(f"  AISimulate: {requests / aisimulate_s:,.0f}")

    scenario_path = folder / "replay.yaml"
    scenario_path.write_text(scenario_json)
    _report_whether_figures_match(builds, scenario_path)


def main_job(builds: Builds) -> None:
    print("The main job, with its plots and report (the best of two):")
    for build in builds:
        cpu_s = min(build.command("run", "llama70b_h100", "--jobs", "1").cpu_s for _ in range(2))
        wall_s = min(build.command("run", "llama70b_h100").wall_s for _ in range(2))
        print(f"  {build.name}: {cpu_s:.1f} s of CPU; `run` on all cores takes {wall_s:.1f} s")


def first_answer_and_new_price(builds: Builds, folder: Path) -> None:
    print("The main job's first decision, and all of it again at another price, in CPU time:")
    for build in builds:
        first_s = build.run("-c", FIRST_DECISION).cpu_s
        # The second command reuses the simulations that the first one kept.
        run_and_keep = ("run", "llama70b_h100", "--keep", folder / f"runs of {build.name}")
        build.command(*run_and_keep)
        again = build.command(
            *run_and_keep, "--jobs", "1", "--set", "hardware.price.usd_per_hour=6"
        )
        print(f"  {build.name}: {first_s:.1f} s, and {again.cpu_s:.1f} s")


def sweep(builds: Builds) -> None:
    print("A 10 by 10 sweep of the release's main scenario, on all cores:")
    released, _, _ = builds
    scenario_path = released.folder / "scenarios" / "llama70b_h100.yaml"
    for build in builds:
        usage = build.command("sweep", scenario_path, *GRID)
        print(f"  {build.name}: {usage.wall_s:.1f} s")


def long_trace(builds: Builds, trace: Path, folder: Path) -> None:
    print("`trace` on a million requests:")
    million = repeat_trace(trace, folder / "million.jsonl", 10**6)
    for build in builds:
        usage = build.command("trace", million)
        print(f"  {build.name}: {usage.wall_s:.1f} s and {usage.megabytes:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="conversation_trace.jsonl of kvcache-ai/Mooncake")
    parser.add_argument(
        "--aisimulate", metavar="PROGRAM", help="the path of an installed `aisimulate`"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trace = options.trace.resolve()
        builds = set_up(folder)
        replay(builds, trace, folder, options.aisimulate)
        main_job(builds)
        first_answer_and_new_price(builds, folder)
        sweep(builds)
        long_trace(builds, trace, folder)


if __name__ == "__main__":
    main()
