"""A case as both sides see it: its scenario, its requests, and what becomes of each."""

from dataclasses import dataclass, field

import numpy as np

from sim.decision.runner.prepared import WorkloadCache
from sim.inputs.spec.scenario import Scenario
from sim.inputs.workload.request import Request, Segment, lineage

_VOCABULARY = 100_000


@dataclass
class Served:
    """One entry for each request, in the workload's order."""

    hits: dict[str, list[int]]  # by source, at the first admission
    preemptions: list[int]
    admission_rank: list[int]
    ttft_s: list[float]
    stored_bytes: dict[str, int] = field(default_factory=dict)  # by tier, over the whole run


def requests_of(scenario: Scenario) -> list[Request]:
    return WorkloadCache().prepare(scenario, "").workload.requests


def token_ids(requests: list[Request]) -> list[list[int]]:
    """Return each request's prompt and answer as random tokens, which are the same wherever its
    content is.
    """
    random = np.random.default_rng(0)

    def draw(tokens: int) -> list[int]:
        drawn: list[int] = random.integers(_VOCABULARY, size=tokens).tolist()
        return drawn

    segments: dict[Segment, list[int]] = {}
    texts = []
    for request in requests:
        text: list[int] = []
        for segment in reversed(list(lineage(request.content))):
            if segment not in segments:
                segments[segment] = draw(segment.tokens)
            text += segments[segment]
        length = request.prompt_tokens + request.output_tokens
        texts.append(text[:length] + draw(max(0, length - len(text))))
    return texts


def ranks(order: list[int]) -> list[int]:
    """Return each request's place in `order`."""
    places: list[int] = np.argsort(order).tolist()
    return places
