"""What `validate`, `calibrate` and `probe` say."""

from collections.abc import Callable
from typing import Any

from sim.interfaces.report.text import to_yaml
from sim.interfaces.report.view import NONE, Table, View, number, rate, seconds, share
from sim.units import COMPUTE

_MOST_ROWS = 20


def _error_cells(errors: dict[str, Any]) -> list[str]:
    return [
        share(errors[key][which], 1)
        for key in ("ttft_error", "tpot_error")
        for which in ("median", "worst")
    ]


def validation_finding(figures: dict[str, Any]) -> str:
    medians = {
        name: figures[f"{name.lower()}_error"]["median"] for name in ("TPOT", "TTFT", "throughput")
    }
    errors = " and ".join(
        f"{error:.1%} in {name}" for name, error in medians.items() if error is not None
    )
    unseen = f" whose {figures['leave_out']} the fit did not see" if figures["leave_out"] else ""
    counted = figures["runs"] - figures["doubted"]
    if not counted:
        return "Every run is flagged as doubtful, so there is no error to give."
    return f"Over {counted} run{'s' * (counted > 1)}{unseen}, the median error is {errors}."


_STUDIES = {"tiers": "with tiers", "routers": "that compare routers", "other": "without a tier"}
_CACHING_HEADER = ["TTFT", "speed-up", "throughput", "losses found", "false alarms"]


def main_kind(caching: dict[str, Any]) -> str:
    """The headline and the plot are about tiers, if any study has some."""
    return next(kind for kind in _STUDIES if kind in caching["kinds"])


def caching_finding(figures: dict[str, Any]) -> str:
    kind = main_kind(figures["caching"])
    found = figures["caching"]["kinds"][kind]
    names = {
        "ttft_error": "TTFT",
        "speedup_error": "the speed-up",
        "throughput_error": "saturated throughput",
    }
    errors = [
        f"{found[key]['median']:.0%} in {name}"
        for key, name in names.items()
        if found[key]["median"] is not None
    ]
    unseen = ", each fleet left out of the fit" if figures["leave_out"] else ""
    text = (
        f"Over {found['runs']} runs of studies {_STUDIES[kind]}{unseen}, the median error is "
        f"{', '.join(errors)}."
    )
    if found["losses"]:
        text += f" It finds {found['losses_found']} of {found['losses']} losses"
        text += (
            f", and misses {found['false_alarms']} of {found['wins']} wins."
            if found["wins"]
            else "."
        )
    return text


def caching_table(kind: str, found: dict[str, Any]) -> Table:
    rows = [
        [name, str(errors["runs"]), *_caching_cells(errors)]
        for name, errors in found["sources"].items()
    ]
    if len(rows) > 1:
        guesses = [
            share(found[key]["guess"])
            for key in ("ttft_error", "speedup_error", "throughput_error")
        ]
        always_yes = _verdict_cells(found | {"losses_found": 0, "false_alarms": 0})
        rows.append(["all, weighted alike", str(found["runs"]), *_caching_cells(found)])
        rows.append(["the others' median; always yes", "", *guesses, *always_yes])
    return Table(
        ["study", "runs", *_CACHING_HEADER], rows, f"Median errors of the studies {_STUDIES[kind]}:"
    )


def _caching_cells(errors: dict[str, Any]) -> list[str]:
    medians = [
        share(errors[key]["median"]) for key in ("ttft_error", "speedup_error", "throughput_error")
    ]
    return [*medians, *_verdict_cells(errors)]


def _verdict_cells(errors: dict[str, Any]) -> list[str]:
    pairs = (("losses_found", "losses"), ("false_alarms", "wins"))
    return [
        f"{errors[part]} of {errors[whole]}" if errors[whole] else NONE for part, whole in pairs
    ]


def _caching_view(figures: dict[str, Any]) -> View:
    def pair(compared: dict[str, float] | None, show: Callable[[float], str]) -> list[str]:
        return [show(compared[side]) if compared else NONE for side in ("measured", "predicted")]

    caching = figures["caching"]
    view = View(
        caching_finding(figures),
        [
            caching_table(kind, caching["kinds"][kind])
            for kind in _STUDIES
            if kind in caching["kinds"]
        ],
    )
    if caching["runs"] <= _MOST_ROWS:
        rows = [
            [
                row["study"],
                row["arm"],
                str(row["stage"] or "all"),
                *pair(row["ttft_s"], seconds),
                *pair(row["speedup"], number),
            ]
            for row in caching["rows"]
        ]
        view.tables.append(
            Table(
                ["study", "arm", "stage", "TTFT", "predicted", "speed-up", "predicted"],
                rows,
                text_columns=3,
            )
        )
    if not figures["leave_out"]:
        view.points.append(
            "The constants may have been fitted to these studies; --leave-out study gives unseen "
            "errors."
        )
    return view


def validation_view(figures: dict[str, Any]) -> View:
    views = [
        *([_step_view(figures)] if figures["rows"] else []),
        *([_caching_view(figures)] if figures["caching"] else []),
    ]
    tables, points = (
        [table for view in views for table in view.tables],
        [point for view in views for point in view.points],
    )
    return View(" ".join(view.headline for view in views), tables, points)


def _step_view(figures: dict[str, Any]) -> View:
    groups = [
        [
            g["model"],
            g["hardware"],
            str(g["runs"]),
            *_error_cells(g),
            share(g["throughput_error"]["median"], 1),
        ]
        for g in figures["groups"]
    ]
    tables = [
        Table(
            [
                "model",
                "hardware",
                "runs",
                "TTFT median",
                "worst",
                "TPOT median",
                "worst",
                "throughput",
            ],
            groups,
            text_columns=2,
        )
    ]
    shown = (
        sorted(figures["rows"], key=lambda row: (bool(row["doubt"]), -abs(row["tpot_error"] or 0)))[
            :5
        ]
        if figures["runs"] > _MOST_ROWS
        else figures["rows"]
    )
    rows = [
        [
            f"{row['model']}, {row['fleet']} {row['hardware']}, {row['concurrency'] or 'open'}",
            *(
                seconds(row[f"{side}_{key}_s"])
                for key in ("ttft", "tpot")
                for side in ("measured", "predicted")
            ),
        ]
        for row in shown
    ]
    title = "The runs with the worst TPOT:" if len(shown) < figures["runs"] else ""
    tables.append(
        Table(["model, fleet, clients", "TTFT", "predicted", "TPOT", "predicted"], rows, title)
    )
    points = []
    if not figures["leave_out"]:
        points.append(
            "The profile may have been fitted to these runs; --leave-out gives the error on unseen "
            "ones."
        )
    if any(row["ttft_error"] is None for row in figures["rows"]):
        points.append(
            "TTFT is not compared for an unknown protocol, a prefill pool, or SGLang and "
            "TensorRT-LLM on GPUs."
        )
    if doubts := sorted({row["doubt"] for row in figures["rows"] if row["doubt"]}):
        points.append(
            f"{figures['doubted']} runs are neither counted nor fitted to: {', '.join(doubts)}."
        )
    if narrow := sorted(
        {f"{r['model']} on {r['hardware']}" for r in figures["rows"] if r["kv_dtype"] != "bf16"}
    ):
        points.append(
            f"KV is narrower than 16 bits for {', '.join(narrow)}; a kv_dtype column sets its type."
        )
    return View(validation_finding(figures), tables, points)


def _name(entry: dict[str, Any]) -> str:
    return str(entry.get("hardware") or entry["connector"])


def calibration_view(figures: dict[str, Any]) -> View:
    profiles, connectors = figures["profiles"], figures["connectors"]
    rows = [
        [p["hardware"], when, str(p[when]["runs"]), *_error_cells(p[when])]
        for p in profiles
        for when in ("before", "after")
        if p[when]["runs"]
    ]
    points = [
        (
            f"{_name(p)}: the runs cannot determine {', '.join(p['undetermined'])}; those were "
            "left alone."
        )
        for p in (*profiles, *connectors)
        if p["undetermined"]
    ]
    points.append(
        "These are errors on the fitted runs; `validate --leave-out` gives them on unseen ones."
    )
    counts = ", ".join(
        f"{len(p['fitted'])} of the constants of {_name(p)}" for p in (*profiles, *connectors)
    )
    table = Table(
        ["hardware", "", "runs", "TTFT median", "worst", "TPOT median", "worst"],
        rows,
        text_columns=2,
    )
    tables = [table] if rows else []
    if caching := figures["caching"]:
        cells = [[when, *_caching_cells(errors)] for when, errors in caching.items()]
        tables.append(Table(["", *_CACHING_HEADER], cells, "Median errors of the caching runs:"))
    return View(f"Fitted {counts}.", tables, points)


def probe_view(figures: dict[str, Any]) -> View:
    rows = [["matrix multiply", COMPUTE.short(figures["flops"])]] if figures["device"] else []
    rows += [
        [key.removesuffix("_bytes_per_s").replace("_", " "), rate(value)]
        for key, value in figures.items()
        if key.endswith("per_s")
    ]
    rows.append(["disk, each file", seconds(figures["disk_file_s"])])
    points = [
        "Copy the keys of tier.yaml into the tier that lies in this folder. The files were fresh "
        "and the test was short, so a store with a cache or a burst allowance is slower in service."
    ]
    if figures["device"]:
        points.append(
            "The interconnect, network, prices and step-time constants are not measured; "
            "`calibrate` fits the last."
        )
    measured = f"{figures['device']} and the folder" if figures["device"] else "the folder"
    return View(
        f"Measured {measured}.", [Table(["", "measured"], rows)], points, figures["warnings"]
    )


def profile_text(entry: dict[str, Any]) -> str:
    """A fitted profile as YAML, headed by how well it fits."""
    lines = [
        f"{when}: median error {share(entry[when]['ttft_error']['median'], 1)} in TTFT "
        f"and {share(entry[when]['tpot_error']['median'], 1)} in TPOT"
        for when in ("before", "after")
        if entry.get(when, {}).get("runs")
    ]
    lines.append(
        "left alone, as the runs cannot determine them: "
        f"{', '.join(entry['undetermined']) or 'none'}"
    )
    return "".join(f"# {line}\n" for line in lines) + to_yaml(entry["profile"])
