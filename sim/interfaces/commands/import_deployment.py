"""A running deployment as a scenario, with what the simulator makes of it beside what its metrics
show.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.decision.runner.runner import Runner
from sim.decision.sizing.diagnosis import compare_with_observed
from sim.inputs.deploy.counters import Traffic
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.importer import import_files
from sim.inputs.spec import catalog
from sim.inputs.spec.scenario import Scenario, located
from sim.interfaces.wording.diagnosis import comparison_text


@dataclass
class ImportResult:
    scenario: Scenario
    text: str  # the scenario as YAML, with the source of each value
    policy: str  # the one that stands for the deployment as it runs
    assumed: list[str]
    ignored: list[str]
    observed: Traffic | None
    simulated: dict[str, float] | None
    comparison: list[str]

    @property
    def unread(self) -> list[str]:
        """What may change the answer, and could not be worked out."""
        return list(self.scenario.unread or ())

    def __repr__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        keys = ("text", "policy", "assumed", "ignored", "unread", "observed", "simulated")
        return {"scenario": self.scenario.to_dict(), **{key: getattr(self, key) for key in keys}}


def import_deployment(
    *paths: str | Path,
    model: catalog.Reference | None = None,
    hardware: catalog.Reference | None = None,
    interval_s: float | None = None,
) -> ImportResult:
    """Write a scenario from launch commands, manifests, start-up logs, metrics and benchmark
    configs.

    Nothing that is read is run. `interval_s` is the time that the counters of the metrics cover.
    """
    found = import_files(paths, model, hardware, interval_s)
    draft = found.draft
    scenario = draft.scenario()
    with located(scenario):
        diagnosis = Runner(jobs=1).drive(compare_with_observed(scenario))
    metrics = diagnosis.simulated if diagnosis else None
    simulated = (
        {"hit_rate": metrics["hit_rate"], "ttft_s": metrics["ttft_s"]["mean"]} if metrics else None
    )
    if diagnosis and diagnosis.agrees:
        draft.set(
            "observed.reproduced", Given(True, "the scenario, as imported, gives these figures")
        )
        scenario = draft.scenario()
    comparison = comparison_text(diagnosis) if diagnosis else []
    sections = {
        "Against the metrics:": comparison,
        "Assumed:": draft.assumed,
        "Ignored:": found.ignored,
    }
    text = (
        "# Is caching worth it for this deployment? Each value says where it came from.\n"
        + draft.text(sections)
    )
    return ImportResult(
        scenario,
        text,
        found.deployed,
        draft.assumed,
        found.ignored,
        found.traffic,
        simulated,
        comparison,
    )
