"""The rate of sessions that keeps a scenario's `users` open on a fleet that meets the SLO.

Faster answers make shorter sessions, so the same users then start more of them. The rate and the
fleet are therefore found together, from short runs on the typical machine.
"""

from dataclasses import replace

from sim.decision.fleet_tests.offered_load import SHORT, offered_load
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.runner.study import Study, simulate
from sim.decision.sizing.choice import choose
from sim.decision.sizing.space import spaces_of
from sim.errors import BadKey
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.workload import Generated, parts_of
from sim.inputs.workload.request import NOMINAL_TOKEN_S
from sim.inputs.workload.users import session_rates, total_users
from sim.simulator.metrics.types import Metrics

_MOST_ROUNDS = 3
_SETTLED = 0.05  # a rate that moves by less than this share is final


def with_users_as_rate(scenario: Scenario, *, sizes_fleet: bool) -> Study[Scenario]:
    """Return the scenario with a rate in place of `users`.

    Unless a fleet is to be sized, the sessions are timed on the scenario's own fleet.
    """
    if not total_users(scenario.workload):
        return scenario
    token_s = NOMINAL_TOKEN_S
    for _ in range(_MOST_ROUNDS):
        paced = _paced(scenario, token_s)
        metrics = yield from (_on_sized_fleet(paced) if sizes_fleet else _on_own_fleet(paced))
        # An overloaded fleet has no latency of its own, and a lower rate would hide the overload.
        if metrics is None or metrics["overloaded"]:
            break
        rate_before = _total_rate(scenario, token_s)
        token_s = _token_s(metrics)
        if abs(_total_rate(scenario, token_s) / rate_before - 1) < _SETTLED:
            break
    return _paced(scenario, token_s)


def _total_rate(scenario: Scenario, token_s: float) -> float:
    return sum(session_rates(scenario.workload, token_s).values())


def _paced(scenario: Scenario, token_s: float) -> Scenario:
    overrides: dict[str, float | None] = {}
    rates = session_rates(scenario.workload, token_s)
    parts = [part for part in parts_of(scenario.workload) if total_users(part)]
    for part, (at, rate) in zip(parts, rates.items(), strict=True):
        path = ".".join(map(str, at))
        overrides |= {f"{path}.users": None, f"{path}.rate": rate}
        if isinstance(part, Generated):  # its number has a default only beside `users`
            overrides[f"{path}.{part.session_key}"] = part.sessions
    return scenario.with_overrides(overrides)


def _token_s(metrics: Metrics) -> float:
    output_tokens = metrics["output_tokens_per_s"] / metrics["requests_per_s"]
    return metrics["e2e_s"]["mean"] / output_tokens


def _on_sized_fleet(scenario: Scenario) -> Study[Metrics | None]:
    load = offered_load(scenario)
    assert load
    spaces = spaces_of(scenario)
    caching = [space for space in spaces if space.policy.caches] or spaces
    try:
        decision = yield from choose(replace(SloTest(load), rigour=Rigour.ROUGH), caching)
    except BadKey:  # the scenario's own replicas cannot run, which a plan may put right
        return None
    return decision.recommended.outcome.metrics if decision.recommended else None


def _on_own_fleet(scenario: Scenario) -> Study[Metrics | None]:
    load = offered_load(scenario)
    assert load
    policy = max(scenario.policies, key=lambda policy: (policy.loads, policy.caches))
    outcome = yield from simulate(load.at(scenario, 1, SHORT), policy, in_search=True)
    return outcome.metrics
