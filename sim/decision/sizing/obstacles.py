"""Why a scenario may have no answer in money."""

from enum import Enum, auto

from sim.decision.fleet_tests.offered_load import (
    LEAST_TRACE_REQUESTS,
    DrawnLoad,
    OfferedLoad,
    ReplayedLoad,
)
from sim.decision.sizing.fit import exceeded_kv_limit, splits_heads_evenly
from sim.errors import BadKey
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.workload import Trace, parts_of

LONG_TRACE_REQUESTS = 5000  # a longer trace is replayed in a search only when that is asked for
_MOST_EFFORT = 10  # of a request, up to which a search is made unasked


class Obstacle(Enum):
    PENDING = auto()
    NOT_ASKED = auto()
    PACED_BENCHMARK = auto()
    IDLE_SESSIONS = auto()
    UNKNOWN_REUSE = auto()
    MISMATCH = auto()
    SHORT_TRACE = auto()
    FEW_SESSIONS = auto()
    LONG_TRACE = auto()
    LONG_SESSIONS = auto()
    UNEVEN_HEADS = auto()
    TOO_MUCH_KV = auto()
    COLD_TIER = auto()


CANNOT_START = (Obstacle.UNEVEN_HEADS, Obstacle.TOO_MUCH_KV)


def replica_obstacle(scenario: Scenario) -> Obstacle | None:
    if not splits_heads_evenly(scenario):
        return Obstacle.UNEVEN_HEADS
    return Obstacle.TOO_MUCH_KV if exceeded_kv_limit(scenario) is not None else None


def check_context(scenario: Scenario, longest_prompt_tokens: int) -> None:
    """Refuse generated prompts that an engine would refuse.

    A trace shows that its prompts were served, and so it only gets a warning.
    """
    context_tokens = scenario.model.context_tokens
    is_recorded = any(isinstance(part, Trace) for part in parts_of(scenario.workload))
    if context_tokens and longest_prompt_tokens > context_tokens and not is_recorded:
        raise BadKey(
            "workload",
            f"prompts reach {longest_prompt_tokens:,} tokens, past the {context_tokens:,} of "
            f"{scenario.model.name}'s context; shorten them, or raise model.context_tokens if you "
            "serve a longer context",
        )


def load_obstacle(scenario: Scenario, load: OfferedLoad, *, asked: bool) -> Obstacle | None:
    if isinstance(load, ReplayedLoad):
        if load.requests < LEAST_TRACE_REQUESTS:
            return Obstacle.SHORT_TRACE
        if not load.settles:
            return Obstacle.FEW_SESSIONS
        if load.requests > LONG_TRACE_REQUESTS and not asked:
            return Obstacle.LONG_TRACE
    if isinstance(load, DrawnLoad) and load.effort(scenario) > _MOST_EFFORT and not asked:
        return Obstacle.LONG_SESSIONS
    return None
