"""Settings that are valid, but more likely a slip than meant."""

from collections.abc import Iterator

from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.workload import SharedPrefix, parts_of
from sim.inputs.workload.build import expected_requests

_FEW_REQUESTS = 10


def lint(scenario: Scenario) -> Iterator[str]:
    for part in parts_of(scenario.workload):
        if isinstance(part, SharedPrefix) and part.zipf_exponent != 1 and part.order != "zipf":
            yield f"zipf_exponent has no effect with order: {part.order}."
    if not isinstance(scenario.warmup, str) and scenario.warmup > 0.5:
        measured = expected_requests(scenario.workload) * (1 - scenario.warmup)
        if measured < _FEW_REQUESTS:
            yield (
                f"A warmup of {scenario.warmup:g} leaves about {max(1, round(measured))} of the "
                "requests to be measured."
            )
