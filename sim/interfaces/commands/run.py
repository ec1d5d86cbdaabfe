"""The main job: what to rent for a scenario's traffic, and how each policy does on its own
fleet.
"""

import textwrap
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from sim.decision.sizing.findings import Depth, Findings, find
from sim.decision.sizing.fit import shortfalls
from sim.decision.sizing.obstacles import CANNOT_START, Obstacle
from sim.errors import InputError
from sim.inputs.deploy.export import ExportResult, export
from sim.inputs.spec.scenario import FORMAT_VERSION, Scenario, located
from sim.interfaces.commands import to_json
from sim.interfaces.commands.json_types import CapacityJson, DecisionJson, TierValueJson, Verdict
from sim.interfaces.commands.runner_options import RunnerOptions
from sim.interfaces.commands.tables import (
    history_table,
    options_table,
    request_table,
    summary_table,
)
from sim.interfaces.wording.confidence import confidence_text
from sim.interfaces.wording.headline import headline
from sim.interfaces.wording.warnings import warnings_of
from sim.simulator.engine.log import Timeline
from sim.simulator.metrics.types import Policies
from sim.simulator.physics.kv import stored_layout
from sim.simulator.physics.ledger import pool_ledgers

MAX_SEEDS = 1000
_SEARCH_RUNS_PER_POLICY = 22  # about, for the progress that is reported
_NOTHING_TO_LAUNCH = (Obstacle.MISMATCH, Obstacle.COLD_TIER, *CANNOT_START)
_SHOWN = [
    "ttft_s_mean",
    "tpot_s_mean",
    "requests_per_s",
    "hit_rate",
    "slo_attainment",
    "usd_per_million_requests",
]


@dataclass(frozen=True, repr=False)
class RunResult:
    """Its properties are the parts of the JSON that have their names, but for the DataFrames."""

    findings: Findings  # internal

    @property
    def scenario(self) -> Scenario:
        return self.findings.written

    @cached_property
    def verdict(self) -> Verdict:
        return to_json.verdict_json(self.findings)

    @cached_property
    def decision(self) -> DecisionJson | None:
        return to_json.decision_json(self.findings.sizing) if self.findings.sizing else None

    @cached_property
    def capacity(self) -> CapacityJson | None:
        sizing = self.findings.sizing
        return (
            to_json.capacity_json(sizing, self.findings.tier_values)
            if sizing and sizing.goodputs
            else None
        )

    @cached_property
    def tier_values(self) -> dict[str, TierValueJson] | None:
        return (
            to_json.tier_values_json(self.findings.tier_values) if self.findings.decision else None
        )

    @cached_property
    def policies(self) -> Policies:
        return self.findings.at_load.policies

    @cached_property
    def warnings(self) -> list[str]:
        return warnings_of(self.findings)

    @cached_property
    def options(self) -> pd.DataFrame:
        """One row for each policy's cheapest fleet. It is empty where no fleet was sized."""
        return options_table(self.decision)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each policy."""
        return summary_table(self.policies)

    @cached_property
    def requests(self) -> pd.DataFrame:
        """One row for each request and policy."""
        return request_table(self.findings.at_load.outcomes, self.scenario)

    @cached_property
    def history(self) -> pd.DataFrame:
        """Queue, cache and link use over time."""
        return history_table(self.findings.at_load.outcomes)

    @property
    def timelines(self) -> dict[str, Timeline]:
        return {
            name: each.timeline
            for name, each in self.findings.at_load.outcomes.items()
            if each.timeline
        }

    @property
    def launch(self) -> ExportResult | None:
        """The command for what is recommended, or else for what is best at this load."""
        findings = self.findings
        if decision := findings.decision:
            return export(decision.recommended.candidate.scenario) if decision.recommended else None
        if findings.obstacle in _NOTHING_TO_LAUNCH:
            return None
        best = self.scenario.only(self.scenario.policy_named(findings.at_load.ranking.best))
        return None if shortfalls(best) else export(best)

    def __repr__(self) -> str:
        lines = [textwrap.fill(line, 110) for line in headline(self.findings)]
        return "\n".join([*lines, "", self.summary[_SHOWN].round(4).to_string()])

    def to_dict(self) -> dict[str, Any]:
        findings = self.findings
        traffic = findings.at_load.traffic
        staircases = findings.sizing.staircases if findings.sizing else None
        return {
            "version": FORMAT_VERSION,
            "scenario": self.scenario.to_dict(),
            "kv_bytes_per_token": stored_layout(
                self.scenario.model, self.scenario.serving
            ).growth_bytes,
            "kv_capacity_tokens": pool_ledgers(self.scenario)[0].capacity_tokens,
            "ideal_hit_rate": traffic["ideal_hit_rate"] if traffic["reuse_known"] else None,
            "working_set_bytes": traffic["working_set_bytes"] if traffic["reuse_known"] else None,
            "decision": self.decision,
            "diagnosis": findings.diagnosis and to_json.diagnosis_json(findings.diagnosis),
            "staircase": staircases
            and {name: list(map(asdict, steps)) for name, steps in staircases.items()},
            "capacity": self.capacity,
            "tier_values": self.tier_values,
            "uncertainty": to_json.uncertainty_json(findings),
            "confidence": {
                "compute_error": findings.errors.compute_error,
                "connector_error": findings.errors.connector_error,
                "text": confidence_text(findings.scenario, findings.errors),
            },
            "assumptions": to_json.assumptions_json(findings.swings),
            "verdict": dict(self.verdict),
            "policies": self.policies,
            "warnings": self.warnings,
        }


def run_scenario(
    scenario: Scenario,
    depth: Depth,
    options: RunnerOptions,
    on_partial_findings: Callable[[Findings], None],
) -> Findings:
    """Simulate every policy on the scenario's own fleet, and size a fleet if `depth` asks."""
    if not 1 <= depth.seeds <= MAX_SEEDS:
        raise InputError(f"seeds: must be from 1 to {MAX_SEEDS}, found {depth.seeds}")
    runs_per_policy = depth.seeds
    if depth.search is not False:
        runs_per_policy += _SEARCH_RUNS_PER_POLICY
    expected_runs = len(scenario.policies) * runs_per_policy
    with located(scenario):
        runner = options.make_runner()
        return runner.drive(find(scenario, depth, on_partial_findings), expected_runs)
