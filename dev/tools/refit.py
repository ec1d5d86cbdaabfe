"""Fit the shipped profiles and connectors to the public runs again, and remake the errors in
docs/accuracy.md.

It takes about 35 minutes on two cores. Run `make results` afterwards.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from dev.tools import priors, scoreboard, tier_bench
from dev.tools.blocks import with_block
from dev.tools.make_results import ROOT
from dev.tools.profile_files import UNDETERMINED, write_connector, write_fitted, write_unchecked
from dev.tools.step_tables import step_blocks
from sim.decision.calibration.caching import CachingRow
from sim.decision.calibration.caching_runs import Arm, read_arms
from sim.decision.calibration.fit import PRIORS, by_hardware, fit, from_priors
from sim.decision.calibration.joint_fit import Constants, linearize, solve, starting_constants
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.measurements import Setup, read_measurements
from sim.decision.calibration.published import fits_path, fits_to_dict, published_studies
from sim.decision.calibration.replay import Replay
from sim.decision.calibration.scoreboard import caching_figures
from sim.decision.calibration.validate import (
    ERROR_KEYS,
    Row,
    compare,
    fits_without_each_fleet,
    predict_by_fleet,
    unseen_runs,
)
from sim.decision.runner.runner import Runner
from sim.decision.runner.study import Study, call, together
from sim.inputs.spec import catalog
from sim.inputs.spec.hardware import Performance
from sim.interfaces.report.text import to_yaml

TABLES = ["closed_loop", "moe_closed_loop", "tpu_closed_loop", "long_prompts", "more_accelerators"]
TABLES += ["rtx4090_llama8b_requests", "rtxpro6000_requests"]
# These are fitted together with the caching studies. The RTX 4090 keeps the fit to its one run.
WITH_STUDIES = ("h100-sxm", "h200", "a100-80gb", "rtx-pro-6000", "l40s", "a40")
ONLY_STUDIES = ("l40s", "a40")
# These have no caching studies. The accelerators of a family share their kernels, and one set of
# constants.
FAMILIES = (("b200", "gb200", "gb300"), ("tpu-v6e",), ("tpu-v7",))
# Their runs determine few constants, so the others are the median of NVIDIA's.
AMD_FAMILIES = (("mi300x", "mi325x"), ("mi355x",))
IN_FAMILIES = tuple(name for family in (*FAMILIES, *AMD_FAMILIES) for name in family)
# The H100 takes these from the H200, which is the same chip.
BORROWED = ("narrow_expert_share", "extra_kernels_s")
_REPLACED_TPU_BACKEND = "5931b7e5"


def read_runs(folder: Path) -> list[MeasuredRun]:
    runs = read_measurements([folder / f"{name}.csv" for name in TABLES], Setup())
    return [run for run in runs if not run.doubt] + tier_bench.hits_in_hbm(folder)


def is_outlier(run: MeasuredRun) -> bool:
    """Such runs count in every error, but nothing is fitted to them.

    They are a vLLM for TPUs whose next release is half as fast again, and dense long prompts on an
    H100 that are a third slower than every other run there.
    """
    scenario = run.scenario
    is_slow_h100 = (
        "/long_prompts" in run.place
        and scenario.hardware.name == "h100-sxm"
        and not scenario.model.experts
    )
    return is_slow_h100 or run.columns.get("engineversion") == _REPLACED_TPU_BACKEND


def _on(runs: list[MeasuredRun], *names: str) -> list[MeasuredRun]:
    return [run for run in runs if run.scenario.hardware.name in names]


def _fit_families(
    runs: list[MeasuredRun], families: tuple[tuple[str, ...], ...], start: Performance
) -> Study[dict[str, Performance]]:
    fits = yield from together(call(fit, _on(runs, *family), start) for family in families)
    return {
        name: each.performance
        for family, each in zip(families, fits, strict=True)
        for name in family
    }


def _fit_with_studies(
    runs: list[MeasuredRun], arms: list[Arm], start: Constants, centre: Performance
) -> Study[dict[str, Any]]:
    linearizations = yield from linearize(arms, runs, start)
    left_out = fits_without_each_fleet(arms, start, linearizations)
    # This fleet has step-time runs too.
    others = [
        run
        for run in _on(runs, tier_bench.HARDWARE)
        if run.columns.get("source") != tier_bench.SOURCE
    ]
    left_out[tier_bench.SOURCE].hardware[tier_bench.HARDWARE] = (
        yield from call(fit, others, centre)
    ).performance
    values = solve(linearizations, start)
    caching = yield from predict_by_fleet(arms, left_out)
    return {
        "constants": start.changed(values),
        "determined": list(values),
        "left_out": left_out,
        "caching": caching,
    }


def fit_all(folder: Path, runs: list[MeasuredRun], arms: list[Arm]) -> Study[dict[str, Any]]:
    outliers, usable = (
        [run for run in runs if is_outlier(run)],
        [run for run in runs if not is_outlier(run)],
    )
    # The H100's runs with experts do not say how attention was split, so they only check the
    # shipped fit.
    alone = [run for run in usable if run.scenario.hardware.name not in IN_FAMILIES]
    fitted = [
        run for run in alone if run.scenario.hardware.name != "h100-sxm" or "/moe_" not in run.place
    ]
    centre = from_priors(runs[0].scenario.hardware.performance).model_copy(
        update={"current_expert_gain": None}
    )
    studies: list[Study[Any]] = [
        starting_constants(arms, fitted, afresh=True),
        _fit_families(usable, FAMILIES, centre),
    ]
    start, in_families = yield from together(studies)
    typical = priors.typical(start.hardware | in_families, priors.MEASURED)
    start.hardware.update(dict.fromkeys(ONLY_STUDIES, typical))
    for name in priors.UNCHECKED.keys() & start.hardware.keys():
        start.hardware[name] = priors.prior(
            name, priors.UNCHECKED[name], start.hardware | in_families
        )

    plain = by_hardware(
        [run for run in usable if "/closed_loop" in run.place or "/long_prompts" in run.place]
    )
    groups = [_on(runs, *family) for family in (*FAMILIES, *AMD_FAMILIES)]
    groups += [_on(runs, name) for name in WITH_STUDIES if name not in ONLY_STUDIES]
    studies = [
        _fit_with_studies(fitted, arms, start, centre),
        _fit_families(usable, AMD_FAMILIES, typical),
        together(
            unseen_runs(group, "tensor_parallel")
            for group in plain
            if "/closed_loop" in group[0].place
        ),
        together(unseen_runs(group, "model", unfitted=outliers) for group in groups),
        unseen_runs(_on(runs, "tpu-v6e"), "input_tokens", unfitted=outliers),
        tier_bench.with_each_model_left_out(folder, arms, usable),
    ]
    found, amd, by_ranks, by_model, by_length, stores = yield from together(studies)
    hardware = found["constants"].hardware
    hardware |= in_families | amd | {"rtx-4090": catalog.load_hardware("rtx-4090").performance}
    hardware["h100-sxm"] = hardware["h100-sxm"].model_copy(
        update={n: getattr(hardware["h200"], n) for n in BORROWED}
    )
    return dict(
        found,
        typical=typical,
        tensor_parallel=[row for rows in by_ranks for row in rows],
        model=[row for rows in by_model for row in rows],
        length=by_length,
        stores=stores,
        priors=(yield from priors.with_each_card_left_out(usable, hardware)),
    )


def replayed(runs: list[MeasuredRun]) -> list[Row]:
    return [compare(Replay(run, run.scenario.hardware.performance)) for run in runs]


def checked_errors(
    unseen: list[Row], caching: list[CachingRow], arms: list[Arm]
) -> dict[str, dict[str, Any]]:
    """Return, for each accelerator and kind of model, the error that four in five unseen figures
    stay within.
    """
    pools: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for row in unseen:
        sizes = [abs(row[key]) for key in ERROR_KEYS if row[key] is not None]
        pools[row["hardware"], catalog.load_model(row["model"]).kind] += [
            (size, row["input_tokens"]) for size in sizes
        ]
    scenarios: dict[str, Any] = {arm.study: arm.scenario for arm in arms}
    for run in caching:
        scenario, rate = scenarios[run["study"]], run["output_tokens_per_s"]
        if run["saturated"] and rate and run["hardware"] not in ONLY_STUDIES:
            prompt = (
                scenario.workload.prefix_tokens.typical + scenario.workload.suffix_tokens.typical
            )
            pools[run["hardware"], scenario.model.kind].append((abs(rate["error"]), prompt))
    checked: dict[str, dict[str, Any]] = defaultdict(dict)
    for (hardware, kind), pool in pools.items():
        errors, prompts = zip(*pool, strict=True)
        error = round(float(np.percentile(errors, 80)), 2)
        checked[hardware][kind] = {"error": error, "prompt_tokens": round(max(prompts))}
    return checked


def _notes(name: str, performance: Performance, typical: Performance) -> dict[str, str]:
    starts_typical = name in ONLY_STUDIES or any(name in family for family in AMD_FAMILIES)
    start = {key: getattr(typical, key) if starts_typical else PRIORS[key][0] for key in PRIORS}
    notes = {key: UNDETERMINED for key in PRIORS if getattr(performance, key) == start[key]}
    if name == "h100-sxm":
        notes |= dict.fromkeys(BORROWED, "assumption: the H200's") | {
            "current_expert_gain": "assumption: near the H200's"
        }
    return notes


def write_constants(found: dict[str, Any], arms: list[Arm]) -> None:
    constants, caching = found["constants"], caching_figures(found["caching"])
    checked = checked_errors(found["model"], found["caching"], arms)
    for name in (*WITH_STUDIES, *IN_FAMILIES):
        write_fitted(
            name,
            constants.hardware[name],
            _notes(name, constants.hardware[name], found["typical"]),
            checked[name],
        )
    for name, relative in priors.UNCHECKED.items():
        write_unchecked(name, priors.prior(name, relative, constants.hardware), relative)
    for name, connector in constants.connectors.items():
        determined = [constant.name for constant in found["determined"] if constant.owner == name]
        write_connector(
            name,
            connector,
            determined,
            round(caching["connectors"][name]["speedup_error"]["median"], 2),
        )
    heading = (
        "# For each fleet, the constants of a fit that did not see it. dev/tools/refit.py writes "
        "this file.\n"
    )
    fits_path().write_text(heading + to_yaml(fits_to_dict(found["left_out"])))
    scoreboard.write(caching)


def write_tables(folder: Path, found: dict[str, Any]) -> None:
    parts = Runner().drive(
        together(call(replayed, group) for group in by_hardware(read_runs(folder)))
    )
    page = ROOT / "docs" / "accuracy.md"
    for name, block in step_blocks([row for part in parts for row in part], found).items():
        page.write_text(with_block(page.read_text(), name, block))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the public measurements are")
    folder = parser.parse_args().folder
    arms = read_arms(published_studies(), {})
    found = Runner().drive(fit_all(folder, read_runs(folder), arms))
    write_constants(found, arms)
    write_tables(folder, found)


if __name__ == "__main__":
    main()
