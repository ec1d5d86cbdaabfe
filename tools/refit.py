"""Fit the shipped profiles and connectors to the public runs again, and remake the errors in docs/accuracy.md.

It takes about a quarter of an hour on two cores. Run `make results` afterwards.
"""

import argparse
import csv
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from sim.calibration.caching import caching_figures
from sim.calibration.caching_runs import Arm, read_arms
from sim.calibration.fit import PRIORS, by_hardware, fit, from_priors
from sim.calibration.joint_fit import CONNECTOR_PRIORS, Constants, linearize, solve, starting_constants
from sim.calibration.measured import MeasuredRun
from sim.calibration.measurements import Setup, read_measurements
from sim.calibration.replay import Replay
from sim.calibration.validate import (
    ERROR_KEYS,
    Row,
    compare,
    errors,
    studies_left_out,
    unseen_runs,
)
from sim.experiment.runner import Runner
from sim.experiment.study import Study, call, together
from sim.report.accuracy_views import caching_table
from sim.report.plots.accuracy import caching_plot
from sim.report.text import to_yaml
from sim.report.view import share
from sim.spec import catalog
from sim.spec.connector import ConnectorSpec
from sim.spec.hardware import Performance
from tools.blocks import with_block
from tools.make_results import ROOT
from tools.public_studies import public_studies

# The others keep what they have. The one study on the GH200 has dummy weights, and that on the 40 GB A100 a slow
# attention backend.
FITTED = ("h100-sxm", "h200", "a100-80gb", "l40s", "a40")
# These have no caching runs. The accelerators of a family share their kernels, and one set of constants.
FAMILIES = (("b200", "gb200", "gb300"), ("tpu-v6e",), ("tpu-v7",))
IN_FAMILIES = tuple(name for family in FAMILIES for name in family)
CHECKED = ("h100-sxm", "h200", "a100-80gb", *IN_FAMILIES)
BORROWED = ("narrow_expert_share", "extra_kernels_s")  # the H100 takes these from the H200, which is the same chip
REPLACED_TPU_BACKEND = "5931b7e5"  # vLLM of September 2025. Its release 0.12 is half as fast again on the same chips.
SOURCE = "fitted by tools/refit.py to the public runs of docs/accuracy.md; priors and bandwidth_error: assumptions"
UNSEEN = "measured by tools/refit.py on runs whose tensor parallelism, model or study the fit did not see"


def long_prompts(folder: Path, target: Path, *, doubted: bool) -> Path:
    """Keep the rows of catalog models. Those of dense models on an H100 are doubted: no other run is so slow."""
    with (folder / "long_prompts.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["model"] in catalog.names(catalog.MODELS)]
    rows = [
        row
        for row in rows
        if (row["hardware"] == "h100-sxm" and not catalog.load_model(row["model"]).experts) == doubted
    ]
    with target.open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return target


def read_runs(folder: Path, long_prompts_file: Path) -> list[MeasuredRun]:
    """Return the step-time runs that are fitted to."""
    names = ("closed_loop.csv", "moe_closed_loop.csv", "tpu_closed_loop.csv")
    runs = read_measurements([*(folder / name for name in names), long_prompts_file], Setup())
    runs += read_measurements(
        [folder / "rtx4090_llama8b_requests.csv"], Setup(overrides={"serving.engine": "vllm-2025"})
    )
    lines = (folder / "tpu_closed_loop.csv").read_text().splitlines()
    replaced = tuple(
        f"tpu_closed_loop.csv, line {n}" for n, line in enumerate(lines, 1) if REPLACED_TPU_BACKEND in line
    )
    return [run for run in runs if not run.doubt and not run.place.endswith(replaced)]


def fit_all(runs: list[MeasuredRun], arms: list[Arm]) -> Study[dict[str, Any]]:
    families = [[run for run in runs if run.scenario.hardware.name in family] for family in FAMILIES]
    others = [run for run in runs if run.scenario.hardware.name not in IN_FAMILIES]
    plain = [group for group in by_hardware([run for run in runs if "_closed_loop" not in run.place]) if len(group) > 1]
    # The H100's runs with experts do not say how attention was split, so they only check the fit.
    fitted = [run for run in others if run.scenario.hardware.name != "h100-sxm" or "moe_closed_loop" not in run.place]
    priors = from_priors(runs[0].scenario.hardware.performance).model_copy(update={"current_expert_gain": None})

    def with_caching() -> Study[tuple[Constants, list[Any]]]:
        start = yield from starting_constants(arms, fitted, afresh=True)
        linearizations = yield from linearize(arms, fitted, start)
        return start.changed(solve(linearizations, start)), (yield from studies_left_out(arms, start, linearizations))

    studies: list[Study[Any]] = [
        with_caching(),
        together(call(fit, family, priors) for family in families),
        together(unseen_runs(group, "tensor_parallel") for group in plain),
        together(
            unseen_runs(group, "hardware", "model") for group in (*by_hardware(others), *families) if len(group) > 1
        ),
        unseen_runs(families[1], "input_tokens"),
    ]
    (constants, caching), fits, by_ranks, by_pair, by_length = yield from together(studies)
    constants.hardware.update(
        {name: each.performance for family, each in zip(FAMILIES, fits, strict=True) for name in family}
    )
    borrowed = {name: getattr(constants.hardware["h200"], name) for name in BORROWED}
    constants.hardware["h100-sxm"] = constants.hardware["h100-sxm"].model_copy(update=borrowed)
    return {
        "constants": constants,
        "caching": caching,
        "tensor_parallel": [row for rows in by_ranks for row in rows],
        "model": [row for rows in by_pair for row in rows],
        "length": by_length,
    }


def replayed(runs: list[MeasuredRun]) -> list[Row]:
    return [compare(Replay(run, run.scenario.hardware.performance)) for run in runs]


def checked_errors(unseen: list[Row], caching: list[Any], arms: list[Arm]) -> dict[str, dict[str, Any]]:
    """Return, for each accelerator and kind of model, the error that four in five unseen figures stay within."""
    pools: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for row in unseen:
        sizes = [abs(row[key]) for key in ERROR_KEYS if row[key] is not None]
        pools[row["hardware"], catalog.load_model(row["model"]).kind] += [(size, row["input_tokens"]) for size in sizes]
    scenarios = {arm.study: arm.scenario for arm in arms}
    for row in caching:
        scenario, rate = scenarios[row["study"]], row["output_tokens_per_s"]
        if row["saturated"] and rate:
            workload = scenario.workload
            prompt = workload.prefix_tokens.typical + workload.suffix_tokens.typical
            pools[row["hardware"], scenario.model.kind].append((abs(rate["error"]), prompt))
    checked: dict[str, dict[str, Any]] = defaultdict(dict)
    for (hardware, kind), pool in pools.items():
        sizes, prompts = zip(*pool, strict=True)
        checked[hardware][kind] = {
            "error": round(float(np.percentile(sizes, 80)), 2),
            "prompt_tokens": round(max(prompts)),
        }
    return checked


def write_profile(name: str, constants: Constants, checked: dict[str, Any] | None) -> None:
    path = ROOT / catalog.HARDWARE / f"{name}.yaml"
    text = path.read_text().partition("\nchecked:")[0].rstrip("\n") + "\n"
    if name in (*FITTED, *IN_FAMILIES):
        performance = constants.hardware[name]
        error = (checked or {}).get("dense", {}).get("error", catalog.INHERITED_ERROR)
        written = performance.model_copy(update={"compute_error": error, "bandwidth_error": 0.2}).to_dict()
        priors = {
            Performance.model_fields[key].alias or key for key in PRIORS if getattr(performance, key) == PRIORS[key][0]
        }
        notes = dict.fromkeys(priors, "  # prior: the runs do not determine it")
        if name == "h100-sxm":
            keys = [Performance.model_fields[key].alias or key for key in BORROWED]
            notes |= dict.fromkeys(keys, "  # assumption: the H200's") | {
                "current_expert_gain": "  # assumption: near the H200's"
            }
        lines = [f"  {key}: {value}{notes.get(key, '')}\n" for key, value in written.items() if key != "source"]
        text = re.split(r"^(?:# Unchecked.*\n)?performance:", text, flags=re.MULTILINE)[0]
        text += f'performance:\n{"".join(lines)}  source: "{SOURCE}"\n'
    kinds = [
        f"  {kind}: {{error: {each['error']}, prompt_tokens: {each['prompt_tokens']}}}\n"
        for kind, each in (checked or {}).items()
    ]
    path.write_text(
        f'{text}checked:\n{"".join(kinds)}  source: "{UNSEEN if checked else "no run is left over to check the fit"}"\n'
    )


def write_connector(name: str, fitted: ConnectorSpec, error: float | None) -> None:
    """Replace the values of the costs that the file has, and leave its comments."""
    path, values = ROOT / catalog.CONNECTORS / f"{name}.yaml", fitted.to_dict() | {"error": error}
    text = path.read_text()
    keys = [ConnectorSpec.model_fields[cost].alias or cost for cost in CONNECTOR_PRIORS if getattr(fitted, cost)]
    for key in [*keys, *(["error"] if error else [])]:
        text = re.sub(rf"^{key}: [^#\n]*?( *#.*)?$", rf"{key}: {values[key]}\1", text, flags=re.MULTILINE)
    path.write_text(text)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def error_cell(rows: list[Row], key: str) -> str:
    found = errors(rows)[key]
    return "" if found["median"] is None else f"{share(found['median'], 1)} ({share(found['worst'])})"


def step_table(
    columns: dict[str, list[Row]], file: str, group: Any, figures: tuple[str, ...] = ("TPOT", "TTFT")
) -> str:
    """`group` gives the lines that a row counts in."""
    columns = {name: [row for row in rows if f"/{file}" in row["place"]] for name, rows in columns.items()}
    first = next(iter(columns.values()))
    header = ["", "runs", *(text for name in columns for text in (f"{name}: {figures[0]}", *figures[1:]))]
    keys = [f"{figure.lower()}_error" for figure in figures]
    lines = []
    for label in sorted(
        {label for row in first for label in group(row)}, key=lambda label: (label.startswith("all"), label)
    ):
        parts = [[row for row in rows if label in group(row)] for rows in columns.values()]
        lines.append(
            [
                label,
                str(len(parts[0])),
                *(error_cell(part, key) for part in parts for key in keys),
            ]
        )
    return markdown(header, lines)


def expert_lines(row: Row) -> list[str]:
    mode = "disaggregated" if row["disaggregated"] else "aggregated"
    return [f"{row['model']}, {row['hardware']}, {mode}", f"all {mode}"]


def tpu_lines(row: Row) -> list[str]:
    return [f"{row['model']}, {row['hardware']}", f"all on {row['hardware']}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the public measurements are")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as name:
        (studies := Path(name) / "studies.yaml").write_text(to_yaml({"studies": public_studies(folder)}))
        fitted_prompts = long_prompts(folder, Path(name) / "long_prompts.csv", doubted=False)
        arms = read_arms([studies], {})
        found = Runner().drive(fit_all(read_runs(folder, fitted_prompts), arms))
        constants, caching = found["constants"], caching_figures(found["caching"])
        newer = [row for row in found["model"] if "_closed_loop" in row["place"]]
        checked = checked_errors([*found["tensor_parallel"], *newer], found["caching"], arms)
        for hardware in {*FITTED, *CHECKED}:
            write_profile(hardware, constants, checked[hardware] if hardware in CHECKED else None)
        for connector, fitted in constants.connectors.items():
            write_connector(connector, fitted, round(caching["connectors"][connector]["speedup_error"]["median"], 2))
        copies = {key: getattr(constants.connectors["lmcache"], key) for key in ("load_share", "store_share")}
        write_connector("lmcache_server", catalog.load_connector("lmcache_server").model_copy(update=copies), None)
        doubted = read_measurements(
            [long_prompts(folder, Path(name) / "long_prompts_doubted.csv", doubted=True)], Setup()
        )
        groups = by_hardware([*read_runs(folder, fitted_prompts), *doubted])
        parts = Runner().drive(together(call(replayed, group) for group in groups))
        shipped = {"shipped profiles": [row for part in parts for row in part]}

    unseen = {"parallelism left out": found["tensor_parallel"], "model left out": found["model"]}
    table, page = caching_table(caching), ROOT / "docs" / "accuracy.md"
    blocks = {
        "caching": markdown(table.header, table.rows),
        "closed loop": step_table(shipped | unseen, "closed_loop", lambda row: [row["model"]]),
        "long prompts": step_table(
            shipped | {"model left out": found["model"]},
            "long_prompts",
            lambda row: [f"{row['model']}, {row['hardware']}"],
        ),
        "experts": step_table(shipped | {"pair left out": found["model"]}, "moe_closed_loop", expert_lines, ("TPOT",)),
        "tpus": step_table(
            shipped | {"length left out": found["length"], "model left out": found["model"]},
            "tpu_closed_loop",
            tpu_lines,
            ("TTFT", "throughput"),
        ),
    }
    for name, block in blocks.items():
        page.write_text(with_block(page.read_text(), name, block))
    (ROOT / "results" / "findings" / "accuracy.png").write_bytes(
        caching_plot({"caching": caching, "leave_out": "study"}).png
    )
    for row in caching["rows"]:
        if row["winner_right"] is False:
            print(f"wrong winner: {row['study']}, {row['arm']}, stage {row['stage']}")


if __name__ == "__main__":
    main()
