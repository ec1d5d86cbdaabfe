"""The replay, the main job, a sweep and `trace`, in the last release and in both builds of this
source.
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
Builds = tuple[Build, Build, Build]


def replay(builds: Builds, trace: Path, folder: Path, other: str | None) -> None:
    """The builds take turns, so that a noisy minute falls on all of them, and each keeps its best
    time.
    """
    scenario, requests = json.dumps(replay_scenario(trace)), len(trace.read_text().splitlines())
    rounds = [
        [
            json.loads(build.run("-c", TIME_POLICIES.format(build.benchmarks), scenario).printed)
            for build in builds
        ]
        for _ in range(5)
    ]
    best = [
        {name: min(run[name] for run in runs) for name in runs[0]}
        for runs in zip(*rounds, strict=True)
    ]
    other_s = aisimulate.replay_seconds(other, trace, folder) if other else None
    print("The replay, in requests a CPU-second:")
    for build, seconds in zip(builds, best, strict=True):
        rates = (
            f"{name} {requests / s:,.0f} ({best[0][name] / s:.2f}x)" for name, s in seconds.items()
        )
        print(f"  {build.name}: {', '.join(rates)}")
        if other_s:
            print(
                "    with reading, `load` is "
                f"{other_s / (seconds['load'] + seconds['reading']):.0f}x AISimulate"
            )
    if other_s:
        print(f"  AISimulate: {requests / other_s:,.0f}")
    (folder / "replay.yaml").write_text(scenario)
    plain, compiled = (
        build.command("run", folder / "replay.yaml", "--no-capacity", "--json")
        for build in builds[1:]
    )
    print(
        "  The compiled build's figures are "
        f"{'the same' if plain.printed == compiled.printed else 'DIFFERENT'}."
    )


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
        keep = ("run", "llama70b_h100", "--keep", folder / f"runs of {build.name}")
        build.command(*keep)
        again_s = build.command(
            *keep, "--jobs", "1", "--set", "hardware.price.usd_per_hour=6"
        ).cpu_s
        print(f"  {build.name}: {first_s:.1f} s, and {again_s:.1f} s")


def sweep(builds: Builds) -> None:
    print("A 10 by 10 sweep of the release's main scenario, on all cores:")
    for build in builds:
        usage = build.command("sweep", builds[0].folder / "scenarios" / "llama70b_h100.yaml", *GRID)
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
        folder, trace = Path(name), options.trace.resolve()
        builds = set_up(folder)
        replay(builds, trace, folder, options.aisimulate)
        main_job(builds)
        first_answer_and_new_price(builds, folder)
        sweep(builds)
        long_trace(builds, trace, folder)


if __name__ == "__main__":
    main()
