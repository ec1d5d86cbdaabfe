"""Writing fitted constants into the shipped profiles and connectors."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from dev.tools.make_results import ROOT
from sim.decision.calibration.joint_fit import CONNECTOR_PRIORS
from sim.inputs.spec import catalog
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.hardware import Performance

FITTED = (
    "fitted by dev/tools/refit.py to the public runs of docs/accuracy.md; priors and "
    "bandwidth_error: assumptions"
)
UNDETERMINED = "prior: the runs do not determine it"
_UNSEEN = "measured by dev/tools/refit.py on runs whose model or fleet the fit did not see"
_BANDWIDTH_ERROR = 0.2  # an assumption


def write_performance(
    name: str, performance: Performance, source: str, notes: Mapping[str, str]
) -> None:
    """`notes` has a comment for some constants."""
    path = ROOT / catalog.HARDWARE / f"{name}.yaml"
    comments = {
        Performance.model_fields[key].alias or key: f"  # {note}" for key, note in notes.items()
    }
    values = performance.to_dict() | {"source": f'"{source}"'}
    del values["step_speed"]  # it is the user's to set, and is never fitted
    lines = [
        f"  {key}: {values[key]}{comments.get(key, '')}\n"
        for key in sorted(values, key=lambda key: key == "source")
    ]
    head = re.split(r"^(?:# Unchecked.*\n)?performance:", path.read_text(), flags=re.MULTILINE)[0]
    path.write_text(f"{head}performance:\n{''.join(lines)}")


def write_unchecked(name: str, performance: Performance, relative: str) -> None:
    errors = dict.fromkeys(("compute_error", "bandwidth_error"), catalog.INHERITED_ERROR)
    source = (
        f"unchecked: halfway between {relative} and the median of the fitted profiles; the errors "
        "are assumptions"
    )
    write_performance(name, performance.model_copy(update=errors), source, {})


def write_fitted(
    name: str, performance: Performance, notes: Mapping[str, str], checked: Mapping[str, Any]
) -> None:
    error = checked.get("dense", {}).get("error", catalog.INHERITED_ERROR)
    errors = {"compute_error": min(error, 1), "bandwidth_error": _BANDWIDTH_ERROR}
    write_performance(name, performance.model_copy(update=errors), FITTED, notes)
    kinds = [
        f"  {kind}: {{error: {e['error']}, prompt_tokens: {e['prompt_tokens']}}}\n"
        for kind, e in checked.items()
    ]
    source = _UNSEEN if checked else "no run is left over to check the fit"
    with (ROOT / catalog.HARDWARE / f"{name}.yaml").open("a") as file:
        file.write(f'checked:\n{"".join(kinds)}  source: "{source}"\n')


def write_connector(
    name: str, fitted: ConnectorSpec, determined: Collection[str], error: float
) -> None:
    """Replace the costs that the file has, and say of each whether the runs determined it."""
    path, values = ROOT / catalog.CONNECTORS / f"{name}.yaml", fitted.to_dict()
    lines = {
        "error": (
            f"{error}  # the median error of its speed-ups, with each fleet left out of the fit"
        )
    }
    for cost in filter(lambda cost: getattr(fitted, cost), CONNECTOR_PRIORS):
        note = "fitted, and at its bound" if getattr(fitted, cost) == 1 else "fitted"
        key = ConnectorSpec.model_fields[cost].alias or cost
        lines[key] = f"{values[key]}  # {note if cost in determined else UNDETERMINED}"
    text = path.read_text()
    for key, line in lines.items():
        text = re.sub(rf"^{key}: .*$", f"{key}: {line}", text, flags=re.MULTILINE)
    path.write_text(text)
