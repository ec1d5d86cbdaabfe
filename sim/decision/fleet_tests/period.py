"""A scenario whose traffic or fleet changes, as one whole period or at one steady level."""

from sim.inputs.spec.fields import MAX_REQUESTS
from sim.inputs.spec.scenario import AUTO, Scenario
from sim.inputs.spec.workload import Generated, parts_of
from sim.inputs.workload.profile import at_level, lasting, load_shape
from sim.inputs.workload.steady_state import TrafficShape, session_sources

# The requests of a period, up to which all of it is simulated for each policy: beside a decision,
# and without one.
PERIOD_REQUESTS_BESIDE_DECISION = 50_000
PERIOD_REQUESTS = MAX_REQUESTS // 4


def with_fixed_fleet(scenario: Scenario) -> Scenario:
    if not (scenario.serving.autoscaling or scenario.serving.restarts):
        return scenario
    return scenario.tuned(
        serving=scenario.serving.model_copy(update={"autoscaling": None, "restarts": None})
    )


def without_restarts(scenario: Scenario) -> Scenario:
    return scenario.tuned(serving=scenario.serving.model_copy(update={"restarts": None}))


def whole_period(scenario: Scenario, most_requests: float) -> Scenario | None:
    """Return the scenario with the sessions of one period of its profile, or None if those are too
    many.

    A trace from which no more sessions can be drawn keeps those that it has.
    """
    spec = scenario.workload
    if (shape := load_shape(spec)) is None:
        return scenario
    sources = session_sources(at_level(spec, 1), scenario.seed)
    if not sources or not (
        scenario.warmup == AUTO or all(isinstance(part, Generated) for part in parts_of(spec))
    ):
        return scenario
    if TrafficShape.of(sources).requests_per_s * shape.period_s > most_requests:
        return None
    return scenario.tuned(workload=lasting(spec, shape.period_s))
