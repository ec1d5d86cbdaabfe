"""vLLM's scheduler: running sequences come first, prefills take the rest of the budget, and no room
is kept.
"""

from sim.simulator.engine.schedulers.base import Chunk, Scheduler


class MixedScheduler(Scheduler):
    def schedule(self, changed: bool) -> list[Chunk]:
        queues = self._queues
        decoding = self._decoding
        preempts = decoding.size > 0 and not self._kv.grow(changed)
        if preempts:
            self._make_room(changed)
        if self._prefilling or (changed and (queues.waiting or queues.loaded)):
            return self._chunks(
                self._budget - decoding.size * self._decode_tokens, may_admit=not preempts
            )
        return []
