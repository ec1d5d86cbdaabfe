"""TensorRT-LLM's GUARANTEED_NO_EVICT: a request is admitted only if every running one can still
finish.
"""

from sim.simulator.engine.schedulers.mixed import MixedScheduler
from sim.simulator.engine.sequence import Sequence


class NoEvictScheduler(MixedScheduler):
    """A request's `max_tokens` is taken to be the length of its answer."""

    def _spare_tokens(self, sequence: Sequence) -> int:
        tokens = 0
        for each in (*self._queues.running, sequence):
            decoded = self._decoding.generated(each) - each.generated
            # A sequence that prefills has room for all its tokens, and one that decodes for those
            # up to this step's.
            held = each.tokens + decoded
            tokens += self._kv.tokens_to_take(
                held, each.prompt_tokens + each.request.output_tokens - 1
            )
        return tokens
