"""Snapshots of link, tier and replica usage at the start and the end of the measuring window."""

from copy import deepcopy

from sim.simulator.engine.log import Usage
from sim.simulator.engine.replica_numbers import count_replica_numbers
from sim.simulator.engine.sequence import Sequence
from sim.simulator.transfer.context import Context


class WindowMeter:
    """Opens and closes the measuring window, which is the time over which rates are taken.

    The window opens when the first measured request is admitted. If `closes` is set, it closes
    when the last measured opener is admitted. An opener is a request that waits for no earlier
    answer, such as the first turn of a chat.

    Closing only takes a snapshot. The counters run on to the end of the run, and a rate is worked
    out from the difference between two snapshots.
    """

    def __init__(self, context: Context, sequences: list[Sequence], closes: bool) -> None:
        self.at_open: Usage | None = None
        self.at_close: Usage | None = None
        self.after_phases: list[Usage] = []
        # The time that each replica has spent in steps with prefill, by replica number.
        # `SingleStep.end` adds to it, and this class only copies it into snapshots.
        self.prefill_s = [0.0] * count_replica_numbers(context.serving)
        self._context = context
        self._openers_left = 0  # the measured openers that have yet to be admitted
        for sequence in sequences:
            if sequence.measured and not sequence.request.after:
                self._openers_left += 1
        self._awaits_last_opener = closes and self._openers_left > 0

    def count_admission(self, sequence: Sequence) -> None:
        """Count the first admission of a measured sequence."""
        if self.at_open is None:
            self._context.counters.window_has_opened = True
            self.at_open = self.usage()
        is_opener = not sequence.request.after
        if is_opener and self._awaits_last_opener:
            self._openers_left -= 1
            if self._openers_left == 0:
                self._awaits_last_opener = False
                self.close()

    def undo_admission(self, sequence: Sequence) -> None:
        """Stop counting the admission of a measured sequence that will be admitted again."""
        is_opener = not sequence.request.after
        if is_opener and self._awaits_last_opener:
            self._openers_left += 1

    def close(self) -> None:
        if self.at_close is None:
            self.at_close = self.usage()

    def end_phase(self) -> None:
        self.after_phases.append(self.usage())

    def usage(self) -> Usage:
        context = self._context
        return Usage(
            time_s=context.env.now,
            link_s=context.fabric.link_seconds(),
            prefill_s=list(self.prefill_s),
            counters=deepcopy(context.counters),
        )
