"""The published studies that kvworth ships, and for each of their fleets the constants of a fit
that did not see it.
"""

from pathlib import Path
from typing import Any

from sim.decision.calibration.joint_fit import CONNECTOR_PRIORS, Constants
from sim.inputs.spec import catalog
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.document import Document
from sim.inputs.spec.fields import Spec
from sim.inputs.spec.hardware import Performance


class _Fit(Spec):
    hardware: dict[str, Performance]
    connectors: dict[str, ConnectorSpec]  # only their costs count


class _Fits(Spec):
    fleets: dict[str, _Fit]


def published_studies() -> list[Path]:
    return sorted(catalog.shelf(catalog.VALIDATION).glob("*.yaml"))


def fits_path() -> Path:
    return catalog.shelf(catalog.VALIDATION) / "fits" / "left_out.yaml"


def left_out_constants() -> dict[str, Constants]:
    document = Document.read(fits_path())
    fleets = document.validate(_Fits, document.data).fleets
    return {name: Constants(fit.hardware, fit.connectors) for name, fit in fleets.items()}


def fits_to_dict(fleets: dict[str, Constants]) -> dict[str, Any]:
    keys = [ConnectorSpec.model_fields[name].alias or name for name in CONNECTOR_PRIORS]

    def fit(constants: Constants) -> dict[str, Any]:
        hardware = {
            name: each.to_dict() | {"source": "fitted"} for name, each in constants.hardware.items()
        }
        connectors = {
            name: {key: each.to_dict()[key] for key in keys}
            for name, each in constants.connectors.items()
        }
        return {"hardware": hardware, "connectors": connectors}

    return {"fleets": {name: fit(constants) for name, constants in fleets.items()}}
