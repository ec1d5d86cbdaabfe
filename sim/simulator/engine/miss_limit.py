"""Counting the requests that miss the SLO, so that a run which has only to pass or fail can stop
early.
"""

import math

from sim.inputs.spec.scenario import Slo
from sim.simulator.engine.sequence import Sequence


class MissLimit:
    def __init__(self, slo: Slo, sequences: list[Sequence]) -> None:
        measured = sum([sequence.measured for sequence in sequences])
        self._ttft_s = slo.ttft_s
        self._tpot_s = slo.tpot_s
        self._misses_left = measured - math.floor(slo.attainment * measured)

    def is_exceeded_by(self, sequence: Sequence) -> bool:
        """Count a sequence that has ended.

        Return whether, with it, too many have missed whatever the others do.
        """
        if not sequence.measured or self._is_met(sequence):
            return False
        self._misses_left -= 1
        return self._misses_left == -1

    def _is_met(self, sequence: Sequence) -> bool:
        record = sequence.record
        if record.failed or record.first_token_s - record.arrival_s > self._ttft_s:
            return False
        gaps = sequence.request.output_tokens - 1
        return not gaps or (record.finished_s - record.first_token_s) / gaps <= self._tpot_s
