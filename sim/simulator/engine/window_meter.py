"""What the links, the tiers and the replicas have done when the measuring window opens and when it
closes.
"""

from copy import deepcopy

from sim.inputs.spec.serving import Serving
from sim.simulator.engine.log import Usage
from sim.simulator.engine.sequence import Sequence
from sim.simulator.transfer.context import Context


def replica_numbers(serving: Serving) -> int:
    """Return how many are enough, where replicas may start while as many others drain."""
    most = serving.autoscaling.max_replicas if serving.autoscaling else serving.fleet_replicas
    return 2 * most if serving.changes else serving.fleet_replicas


class WindowMeter:
    """The window runs from the admission of the first measured session to that of the last."""

    def __init__(self, context: Context, sequences: list[Sequence], closes: bool) -> None:
        self.opened: Usage | None = None
        self.closed: Usage | None = None
        self.after_phases: list[Usage] = []
        # That each has spent in steps with prefill.
        self.prefill_s = [0.0] * replica_numbers(context.serving)
        self._context = context
        self._to_come = (
            sum([each.measured and not each.request.after for each in sequences]) if closes else 0
        )

    def admitted(self, sequence: Sequence) -> None:
        """A measured sequence has been admitted for the first time."""
        if self.opened is None:
            self._context.counters.measuring = True
            self.opened = self.usage()
        if self._to_come and not sequence.request.after:
            self._to_come -= 1
            if not self._to_come:
                self.close()

    def close(self) -> None:
        self.closed = self.closed or self.usage()

    def retried(self, sequence: Sequence) -> None:
        """A measured sequence that had been admitted will be admitted again."""
        if self._to_come and not sequence.request.after:
            self._to_come += 1

    def phase_ended(self) -> None:
        self.after_phases.append(self.usage())

    def usage(self) -> Usage:
        context = self._context
        return Usage(
            context.env.now,
            context.fabric.link_seconds(),
            list(self.prefill_s),
            deepcopy(context.counters),
        )
