"""A deployment's metrics beside their simulation, and the changes that were tried on it."""

from sim.decision.sizing.diagnosis import Diagnosis
from sim.interfaces.report.view import Table, seconds, share
from sim.interfaces.wording.diagnosis import remedy_flags, remedy_name, ttft_text


def diagnosis_tables(diagnosis: Diagnosis) -> list[Table]:
    observed, simulated = diagnosis.observed, diagnosis.simulated
    seen = [
        seconds(observed.ttft_s),
        seconds(observed.load_s),
        share(observed.hit_rate),
        share(observed.tier_hit_rate),
    ]
    made = [
        ttft_text(simulated),
        seconds(simulated["ttft_split_s"]["load"]),
        share(simulated["hit_rate"]),
        share(diagnosis.simulated_tier_hit_rate),
    ]
    is_changed = observed.reproduced and not diagnosis.agrees
    rows = [["observed", *seen], ["simulated, as changed" if is_changed else "simulated", *made]]
    tables = [
        Table(["", "TTFT", "loads", "hits", "from tiers"], rows, "The deployment as it runs:")
    ]
    if diagnosis.remedies:
        tried = [
            [remedy_name(each), remedy_flags(each), ttft_text(each.metrics)]
            for each in diagnosis.remedies
        ]
        tables.append(
            Table(
                ["with", "to try it", "TTFT"],
                tried,
                "The same fleet with one change:",
                text_columns=2,
            )
        )
    return tables
