"""A scenario's traffic at other rates, in runs of a length that the search chooses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sim.spec.scenario import AUTO, Scenario
from sim.spec.workload import Generated, Mix, Trace, WorkloadSpec, endless_parts, parts_of
from sim.workload.build import build_workload
from sim.workload.endless import Shape, shape_of
from sim.workload.window import is_open_loop

# The requests that a run measures. A short one finds the neighbourhood of an answer, a long one decides it, and a very
# long one confirms it where it rests on rare events.
SHORT, LONG, VERY_LONG = 1200, 6000, 18_000
_REQUESTS_PER_DRAW = 15  # where sessions are longer than this, a run grows, up to twice, so as to have enough of them
_LONGEST_FACTOR = 5  # times those, where the traffic is so dense that they would pass too quickly
_LEAST_SHARE = 0.25  # of those, where each request takes many steps to simulate
LEAST_TRACE_REQUESTS, MOST_TRACE_REQUESTS = 100, 100_000
_RATES = (1e-6, 1e9)  # as a scenario may write them


@dataclass(frozen=True)
class OfferedLoad(ABC):
    rate: float  # sessions a second, in the unit of the workload's `rate`
    requests_per_s: float

    @abstractmethod
    def at(self, scenario: Scenario, rate: float, requests: int) -> Scenario | None:
        """Return the scenario with its traffic at `rate`, or None where it cannot be scaled so far."""


@dataclass(frozen=True)
class GeneratedLoad(OfferedLoad):
    """More sessions are generated, so the number that the scenario asks for plays no part."""

    shape: Shape

    def effort(self, scenario: Scenario) -> float:
        """Return about how many plain requests one of these is to simulate, by its prefill steps and its history."""
        steps = self.shape.prompt_tokens / scenario.serving.max_num_batched_tokens
        return max(1.0, (8 + steps + self.requests_per_s / self.rate / 4) / 12)

    def at(self, scenario: Scenario, rate: float, requests: int) -> Scenario | None:
        factor, shape = rate / self.rate, self.shape
        parts = endless_parts(scenario.workload)
        if not all(_RATES[0] <= (part.rate or 0) * factor <= _RATES[1] for part in parts):
            return None
        requests_per_s = self.requests_per_s * factor
        growth = min(max(self.requests_per_s / self.rate / _REQUESTS_PER_DRAW, 1), 2)
        least = requests * growth * max(_LEAST_SHARE, 1 / self.effort(scenario))
        lasting = requests_per_s * max(8 * shape.request_s, 1.5 * shape.session_s) * requests / LONG
        seconds = min(max(least, lasting), max(least, _LONGEST_FACTOR * min(least, LONG))) / requests_per_s
        scaled = [_generated(part, factor, (part.rate or 0) * factor * seconds) for part in parts]
        return scenario.tuned(workload=_with_parts(scenario.workload, scaled), warmup=AUTO)


@dataclass(frozen=True)
class RecordedLoad(OfferedLoad):
    """A trace cannot be lengthened, so copies of it are overlaid, or some of its conversations left out."""

    requests: int

    def at(self, scenario: Scenario, rate: float, requests: int) -> Scenario | None:
        factor = rate / self.rate
        if not LEAST_TRACE_REQUESTS / 2 <= self.requests * factor <= max(MOST_TRACE_REQUESTS, 8 * self.requests):
            return None
        scaled: list[WorkloadSpec] = []
        for part in parts_of(scenario.workload):
            if isinstance(part, Trace):
                part = part.model_copy(update={"copies": _rounded(part.copies * factor)})
            elif isinstance(part, Generated):
                part = _generated(part, factor, part.sessions * factor)
            scaled.append(part)
        return scenario.tuned(workload=_with_parts(scenario.workload, scaled))


def _rounded(value: float) -> float:
    """Searches that reach one rate by different sums then ask for the same run."""
    return float(f"{value:.9g}")


def _generated(part: Generated, factor: float, sessions: float) -> Generated:
    return part.with_sessions(max(1, round(sessions)), rate=_rounded((part.rate or 0) * factor))


def _with_parts(workload: WorkloadSpec, parts: Sequence[WorkloadSpec]) -> WorkloadSpec:
    return workload.model_copy(update={"parts": tuple(parts)}) if isinstance(workload, Mix) else parts[0]


def offered_load(scenario: Scenario) -> OfferedLoad | None:
    """Return None for a closed loop or a batch, which have no rate."""
    if endless_parts(scenario.workload):
        shape = shape_of(scenario.workload, scenario.seed)
        return GeneratedLoad(shape.rate, shape.requests_per_s, shape)
    workload = build_workload(scenario.workload, scenario.seed)
    if not is_open_loop(workload):
        return None
    starts = [request.arrival_s for request in workload.requests if not request.after]
    sessions_per_s = (len(starts) - 1) / (starts[-1] - starts[0])
    rate = getattr(scenario.workload, "rate", None)
    if rate:
        sessions_per_s = rate * getattr(scenario.workload, "copies", 1)
    requests = len(workload.requests)
    return RecordedLoad(sessions_per_s, sessions_per_s * requests / len(starts), requests)
