"""From a workload spec to requests."""

from dataclasses import replace
from pathlib import Path

from sim.errors import BadKey
from sim.inputs.spec.workload import (
    Batch,
    Generated,
    Mix,
    SingleWorkload,
    Trace,
    WorkloadSpec,
    requests_per_session,
)
from sim.inputs.workload.content.common import CommonText
from sim.inputs.workload.generate import generate
from sim.inputs.workload.phases import in_stages, stage_sessions
from sim.inputs.workload.profile import load_shape, move_sessions
from sim.inputs.workload.request import Workload
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.traces.formats import trace_files
from sim.inputs.workload.users import at_nominal_rates

_TRACE_BYTES_PER_REQUEST = 200


def build_workload(spec: WorkloadSpec, seed: int) -> Workload:
    """Return the requests as the scenario writes them.

    Raises `BadKey` with a path from the scenario's root.
    """
    spec = at_nominal_rates(spec)
    workload = _mixed(spec, seed) if isinstance(spec, Mix) else _single(spec, seed)
    if shape := load_shape(spec):
        until_s = shape.time_at(
            max(request.arrival_s for request in workload.requests if not request.after)
        )
        move_sessions(workload.requests, shape.time_at)
        return replace(workload, step_s=shape.step_s, until_s=until_s)
    return workload


def _mixed(spec: Mix, seed: int) -> Workload:
    parts = [
        generate(part, Streams(seed, i), CommonText(Streams(seed, i)), ("workload", "parts", i))
        for i, part in enumerate(spec.parts)
    ]
    for i, part in enumerate(parts):
        for request in part.requests:
            request.session = request.session * len(parts) + i
    return Workload(
        [request for part in parts for request in part.requests],
        reuse_known=all(part.reuse_known for part in parts),
        recorded=any(part.recorded for part in parts),
        notes=[note for part in parts for note in part.notes],
    )


def _single(spec: SingleWorkload, seed: int) -> Workload:
    common, at = CommonText(Streams(seed)), ("workload",)
    if isinstance(spec, Generated) and spec.stages:
        try:
            workload = in_stages(
                spec, lambda alone, number: generate(alone, Streams(seed, 0, 0, number), common, ())
            )
        except BadKey as error:
            raise BadKey((*at, *error.path), str(error)) from None
    else:
        workload = generate(spec, Streams(seed), common, at)
    caps = (workload.max_in_flight, getattr(spec, "max_in_flight", None))
    workload.max_in_flight = min(filter(None, caps), default=None)
    return workload


def expected_requests(spec: WorkloadSpec) -> int:
    """Return about how many requests a workload has, without making them."""
    match spec:
        case Mix():
            return sum(map(expected_requests, spec.parts))
        case Batch():
            return spec.items * spec.questions
        case Trace():
            path = Path(spec.path)
            size = sum(file.stat().st_size for file in trace_files(path) if file.is_file())
            requests = spec.limit or size // _TRACE_BYTES_PER_REQUEST
            return round(requests * spec.copies)
        case _:
            sessions = spec.sessions + sum(
                stage_sessions(spec, stage) for stage in spec.stages or ()
            )
            return round(sessions * requests_per_session(spec))
