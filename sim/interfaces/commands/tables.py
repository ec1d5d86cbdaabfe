"""Results as DataFrames."""

import pandas as pd

from sim.decision.sizing.at_load import Outcomes
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.commands.json_types import DecisionJson
from sim.simulator.metrics.records import source_names, with_sources
from sim.simulator.metrics.types import Policies


def summary_table(policies: Policies) -> pd.DataFrame:
    """Return one row for each policy, with nested metrics as columns such as `ttft_s_mean`."""
    table = pd.json_normalize(list(policies.values()), sep="_").drop(
        columns=["stages", "over_time"], errors="ignore"
    )
    table.index = pd.Index(list(policies), name="policy")
    return table


def options_table(decision: DecisionJson | None) -> pd.DataFrame:
    """The parts of a bill and the tiers' bytes are columns such as `bill_dram` and `tiers_dram`."""
    options = (
        {name: option for name, option in decision["options"].items() if option} if decision else {}
    )
    rows = [
        {key: value for key, value in each.items() if key not in ("policy", "scenario")}
        for each in options.values()
    ]
    table = pd.json_normalize(rows, sep="_")
    table.index = pd.Index(list(options), name="policy")
    return table


def request_table(outcomes: Outcomes, scenario: Scenario) -> pd.DataFrame:
    sources = source_names(scenario)
    tables = [
        pd.DataFrame({"policy": name, **with_sources(outcome.rows, sources)})
        for name, outcome in outcomes.items()
        if outcome.rows
    ]
    return pd.concat(tables, ignore_index=True)


def history_table(outcomes: Outcomes) -> pd.DataFrame:
    return pd.DataFrame(
        [
            {"policy": name, **sample}
            for name, outcome in outcomes.items()
            for sample in outcome.summary["samples"]
        ]
    )
