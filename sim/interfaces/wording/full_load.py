"""The headline of a closed loop or a batch.

Such traffic keeps any fleet fully busy, so the fleet is not sized. The cost of a request decides.
"""

from collections.abc import Iterator

from sim.decision.sizing.decide import Decision
from sim.decision.sizing.findings import Findings
from sim.decision.sizing.option import Option
from sim.interfaces.wording.at_load import ranking_doubt
from sim.interfaces.wording.confidence import short_confidence
from sim.interfaces.wording.words import caching_text
from sim.units import usd_text


def full_load_headline(findings: Findings, decision: Decision) -> list[str]:
    option = decision.recommended
    assert option
    return [
        f"{_finding(findings)}: on this fleet, {caching_text(option)}.",
        _costs(decision, option),
        *_missed_slo(option),
        _confidence_text(findings, decision),
    ]


def _finding(findings: Findings) -> str:
    # `pays` is about caching at all. It and `tiers_pay` are None where the runs cannot tell.
    if findings.tiers_pay:
        return "A tier is worth it"
    if findings.pays is False:
        return "Caching is not worth it"
    if findings.tiers_pay is False:
        return "Buy no tier"
    if findings.pays:
        return "Caching is worth it"
    return "At full load"


def _costs(decision: Decision, option: Option) -> str:
    rivals = {"with no cache": decision.uncached, "with a tier": decision.with_tiers}
    if decision.without_tiers is not decision.uncached:
        rivals["with no tier"] = decision.without_tiers
    rival_costs = []
    for description, rival in rivals.items():
        if rival and rival is not option:
            rival_costs.append(f"{_per_million(rival)} {description}")
    text = f"A million requests cost {_per_million(option)}"
    if rival_costs:
        text += f", against {' and '.join(rival_costs)}"
    return f"{text}."


def _per_million(option: Option) -> str:
    return usd_text(option.outcome.metrics["usd_per_million_requests"])


def _missed_slo(option: Option) -> Iterator[str]:
    """Warn if a closed loop misses the SLO. Nobody waits on a batch, so it gets no warning."""
    scenario = option.candidate.scenario
    attainment = option.outcome.metrics["slo_attainment"]
    is_closed_loop = bool(getattr(scenario.workload, "concurrency", None))
    if not is_closed_loop or attainment >= scenario.slo.attainment:
        return
    key = "`users`" if hasattr(scenario.workload, "users") else "a `rate`"
    yield (
        f"This fleet misses the SLO, which only {int(100 * attainment)}% of requests meet. To size "
        f"one that meets it, give {key} in place of `concurrency`."
    )


def _confidence_text(findings: Findings, decision: Decision) -> str:
    if decision.is_tie:
        return (
            f"The costs with and without a tier are within {decision.tie_share:.0%}, so little "
            "rests on the choice."
        )
    return ranking_doubt(findings) or short_confidence(findings.errors)
