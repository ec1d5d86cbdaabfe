"""Every policy of a scenario on the same requests."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from sim.experiment.study import Study, simulate, together
from sim.experiment.task import Outcome
from sim.measure.metrics import beside_others
from sim.measure.types import Policies, TrafficFacts
from sim.physics.cache_size import cache_tokens
from sim.spec.policy import Policy
from sim.spec.scenario import AUTO, Scenario
from sim.spec.workload import endless_parts

Outcomes = dict[str, Outcome]


def compare(scenario: Scenario, policies: Iterable[Policy] | None = None, **options: Any) -> Study[Outcomes]:
    """Run `policies`, by default all of the scenario's, with the options of `simulate`."""
    chosen = list(scenario.policies if policies is None else policies)
    if scenario.warmup == AUTO and not endless_parts(scenario.workload):
        # Every policy must leave out the same requests, so each waits for the largest cache.
        options["settle_tokens"] = max(cache_tokens(scenario.only(policy)) for policy in scenario.policies)
    outcomes = yield from together(simulate(scenario, policy, **options) for policy in chosen)
    return {policy.name: outcome for policy, outcome in zip(chosen, outcomes, strict=True)}


def metrics_of(outcomes: Outcomes, scenario: Scenario) -> Policies:
    return {name: beside_others(outcome.metrics, scenario) for name, outcome in outcomes.items()}


def traffic_of(outcomes: Outcomes) -> TrafficFacts:
    """Return the facts from the run with the longest past, which knows best what could be reused."""
    return max((outcome.traffic for outcome in outcomes.values()), key=lambda traffic: traffic["history_requests"])


def history_of(outcomes: Outcomes) -> pd.DataFrame:
    rows: list[dict[str, Any]] = [
        {"policy": name, **sample} for name, outcome in outcomes.items() for sample in outcome.summary["samples"]
    ]
    return pd.DataFrame(rows)


def summary_table(policies: Policies) -> pd.DataFrame:
    """Return one row for each policy, with nested metrics as columns such as `ttft_s_mean`."""
    table = pd.json_normalize(list(policies.values()), sep="_").drop(columns="stages", errors="ignore")
    table.index = pd.Index(list(policies), name="policy")
    return table
