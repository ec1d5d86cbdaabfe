"""The answer for a person in a hurry. Each kind of answer has a module of its own."""

from sim.decision.sizing.findings import Findings
from sim.decision.sizing.obstacles import Obstacle
from sim.decision.sizing.planning import Plan
from sim.inputs.spec.scenario import Scenario
from sim.inputs.workload.traces.replay import NO_PREFIXES
from sim.interfaces.wording.at_load import ranking_headline
from sim.interfaces.wording.changes import same_quality_text
from sim.interfaces.wording.diagnosis import cause_text, mending_text, mismatch_text
from sim.interfaces.wording.full_load import full_load_headline
from sim.interfaces.wording.obstacles import obstacle_text
from sim.interfaces.wording.recommendation import sizing_headline
from sim.interfaces.wording.warnings import unsettled_text

_UNREAD = (
    "This may be wrong, since `import` could not read all of the deployment; settle the scenario's "
    "`unread`."
)


def headline(findings: Findings) -> list[str]:
    diagnosis = findings.diagnosis
    if diagnosis is None or (diagnosis.observed.reproduced and not diagnosis.agrees):
        return _verdict(findings)
    verdict = mismatch_text(diagnosis) if diagnosis.withholds_verdict else _verdict(findings)
    return [*filter(None, [cause_text(diagnosis), mending_text(diagnosis)]), *verdict]


def plan_headline(plan: Plan) -> list[str]:
    sizing = plan.sizing
    return [*sizing_headline(sizing), *_unread(sizing.scenario), *same_quality_text(plan)]


def _verdict(findings: Findings) -> list[str]:
    if findings.obstacle is Obstacle.COLD_TIER:
        return [f"No verdict, since {obstacle_text(findings.obstacle, findings.scenario)}."]
    if not findings.has_verdict:
        return [f"No verdict. {NO_PREFIXES}"]
    if findings.sizing:
        return [*sizing_headline(findings.sizing), *_unread(findings.scenario)]
    if findings.full_load:
        lines = full_load_headline(findings, findings.full_load)
    else:
        lines = ranking_headline(findings)
    return [*filter(None, [unsettled_text(findings.at_load)]), *lines, *_unread(findings.scenario)]


def _unread(scenario: Scenario) -> list[str]:
    return [_UNREAD] if scenario.unread else []
