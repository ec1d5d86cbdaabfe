"""SGLang's scheduler: prefill comes first and stalls decoding, and admission keeps room for the
answers.
"""

import math

from sim.simulator.engine.decode import COUNTED_ANSWER_TOKENS
from sim.simulator.engine.schedulers.base import Chunk, Scheduler
from sim.simulator.engine.sequence import Sequence

# Running requests reserve a share of what they may still write. It falls with each decode step, and
# starts again when the replica has been idle.
_FIRST_RATIO = 0.7
_LEAST_RATIO = 0.098
_DECAY_STEPS = 600
# After a retraction the share is what the running requests will have written this much later.
_RETRACT_STEPS = 20


class PrefillFirstScheduler(Scheduler):
    """A request's `max_new_tokens` is taken to be the length of its answer."""

    mixes = False
    _ratio = _FIRST_RATIO
    _ratio_step = 0

    def schedule(self, changed: bool) -> list[Chunk]:
        queues = self._queues
        if not queues.running:
            self._restart_ratio(_FIRST_RATIO)
        may_prefill = self._prefilling or (changed and (queues.waiting or queues.loaded))
        chunks = self._chunks(self._budget, may_admit=True) if may_prefill else []
        if not chunks and self._decoding.size and not self._kv.grow(changed):
            self._make_room(changed)
            written = sum(
                [self._decoding.generated(each) + _RETRACT_STEPS for each in queues.running]
            )
            allowed = sum([each.request.output_tokens for each in queues.running])
            self._restart_ratio(min(1.0, written / (allowed or 1)))
        return chunks

    def _restart_ratio(self, ratio: float) -> None:
        self._ratio = ratio
        self._ratio_step = self._decoding.step

    def _victim(self) -> Sequence:
        """It retracts the shortest answer so far, and of those the longest prompt, to the back of
        the queue.
        """
        generated = self._decoding.generated
        victim = min(
            self._queues.running,
            key=lambda sequence: (generated(sequence), -sequence.request.prompt_tokens),
        )
        last = max([victim.order, *(order for order, _ in self._queues.waiting)])
        victim.order = math.nextafter(last, math.inf)
        return victim

    def _spare_tokens(self, sequence: Sequence) -> int:
        decayed = (
            (self._decoding.step - self._ratio_step) * (_FIRST_RATIO - _LEAST_RATIO) / _DECAY_STEPS
        )
        others = self._decoding.tokens_to_write() + sum(
            map(self._may_still_write, self._prefilling)
        )
        return self._may_still_write(sequence) + int(
            others * max(self._ratio - decayed, _LEAST_RATIO)
        )

    def _may_still_write(self, sequence: Sequence) -> int:
        """The last token of an answer has no KV."""
        return min(sequence.request.output_tokens - sequence.generated - 1, COUNTED_ANSWER_TOKENS)
