"""From a workload spec to requests."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sim.errors import BadKey
from sim.spec.workload import Agent, Batch, Chat, Mix, Trace, WorkloadSpec
from sim.workload.content import multi_turn, single_turn
from sim.workload.request import Workload
from sim.workload.sampling import Streams
from sim.workload.traces.replay import replay

_TRACE_BYTES_PER_REQUEST = 200
GENERATORS: dict[str, Callable[[Any, Streams], Workload]] = {
    "shared_prefix": single_turn.shared_prefix,
    "batch": single_turn.batch,
    "rag": single_turn.rag,
    "chat": multi_turn.chat,
    "agent": multi_turn.agent,
    "trace": replay,
}


def build_workload(spec: WorkloadSpec, seed: int) -> Workload:
    """Raises `BadKey` with a path from the scenario's root."""
    if not isinstance(spec, Mix):
        return _generate(spec, Streams(seed), ("workload",))
    parts = [_generate(part, Streams(seed, i), ("workload", "parts", i)) for i, part in enumerate(spec.parts)]
    for i, part in enumerate(parts):
        for request in part.requests:
            request.session = request.session * len(parts) + i
    return Workload(
        [request for part in parts for request in part.requests],
        reuse_known=all(part.reuse_known for part in parts),
        notes=[note for part in parts for note in part.notes],
    )


def _generate(spec: WorkloadSpec, streams: Streams, at: tuple[str | int, ...]) -> Workload:
    try:
        return GENERATORS[spec.kind](spec, streams)
    except BadKey as error:
        raise BadKey((*at, *error.path), str(error)) from None


def expected_requests(spec: WorkloadSpec) -> int:
    """Return about how many requests a workload has, without making them."""
    match spec:
        case Mix():
            return sum(map(expected_requests, spec.parts))
        case Chat():
            return round(spec.conversations * spec.turns.typical)
        case Agent():
            return round(spec.tasks * spec.steps.typical)
        case Batch():
            return spec.items * spec.questions
        case Trace():
            path = Path(spec.path)
            return spec.limit or (path.stat().st_size // _TRACE_BYTES_PER_REQUEST if path.is_file() else 0)
        case _:
            return spec.requests
