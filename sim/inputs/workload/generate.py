"""The requests of one kind of workload."""

from sim.errors import BadKey, KeyPath
from sim.inputs.spec.workload import Agent, Batch, Chat, Rag, SharedPrefix, SingleWorkload, Trace
from sim.inputs.workload.content import multi_turn, single_turn
from sim.inputs.workload.content.common import CommonText
from sim.inputs.workload.request import Workload
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.traces.overlay import overlaid
from sim.inputs.workload.traces.replay import replay


def generate(spec: SingleWorkload, streams: Streams, common: CommonText, at: KeyPath) -> Workload:
    """`at` is where the workload stands in the scenario."""
    try:
        match spec:
            case SharedPrefix():
                return single_turn.shared_prefix(spec, streams, common)
            case Rag():
                return single_turn.rag(spec, streams, common)
            case Batch():
                return single_turn.batch(spec, streams)
            case Chat():
                return multi_turn.chat(spec, streams, common)
            case Agent():
                return multi_turn.agent(spec, streams, common)
            case Trace():
                return overlaid(replay(spec, streams), spec.copies, streams)
    except BadKey as error:
        raise BadKey((*at, *error.path), str(error)) from None
