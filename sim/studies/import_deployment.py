"""A running deployment as a scenario, with what the simulator makes of it beside what its metrics show."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.deploy.importer import import_files
from sim.deploy.metrics import Observed
from sim.experiment.runner import Runner
from sim.experiment.study import simulate
from sim.spec import catalog
from sim.spec.scenario import Scenario, located
from sim.units import DURATION


@dataclass
class ImportResult:
    scenario: Scenario
    text: str  # the scenario as YAML, with the source of each value
    policy: str  # the one that stands for the deployment as it runs
    assumed: list[str]
    ignored: list[str]
    observed: Observed | None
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
    """Write a scenario from launch commands, manifests, start-up logs, metrics and benchmark configs.

    Nothing that is read is run. `interval_s` is the time that the counters of the metrics cover.
    """
    found = import_files(paths, model, hardware, interval_s)
    scenario, simulated, comparison = found.draft.scenario(), None, []
    if observed := found.observed:
        policy = scenario.policy_named(found.deployed)
        with located(scenario):
            metrics = Runner(jobs=1).drive(simulate(scenario, policy)).metrics
        simulated = {"hit_rate": metrics["hit_rate"], "ttft_s": metrics["ttft_s"]["mean"]}
        hits = "unknown" if observed["hit_rate"] is None else f"{observed['hit_rate']:.1%}"
        ttft = "unknown" if observed["ttft_s"] is None else DURATION.short(observed["ttft_s"])
        overloaded = " and overloaded" if metrics["overloaded"] else ""
        comparison = [
            f"Hit rate: {hits} observed, {simulated['hit_rate']:.1%} simulated.",
            f"Mean TTFT: {ttft} observed, {DURATION.short(simulated['ttft_s'])} simulated{overloaded}.",
        ]
    sections = {"Against the metrics:": comparison, "Assumed:": found.draft.assumed, "Ignored:": found.ignored}
    text = "# Is caching worth it for this deployment? Each value says where it came from.\n" + found.draft.text(
        sections
    )
    return ImportResult(
        scenario, text, found.deployed, found.draft.assumed, found.ignored, observed, simulated, comparison
    )
