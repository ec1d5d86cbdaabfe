"""A measured run in the engine, and the same run timed again under other constants."""

import math

import numpy as np

from sim.calibration.measurements import Measured
from sim.engine.log import Timeline
from sim.engine.simulation import Simulation
from sim.errors import BadKey, InputError
from sim.experiment.prepared import check_fit
from sim.physics.step import StepModel
from sim.spec.hardware import Performance
from sim.spec.scenario import Scenario
from sim.workload.window import window_of

_PARTS = 10


def _with(scenario: Scenario, performance: Performance) -> Scenario:
    return scenario.tuned(hardware=scenario.hardware.model_copy(update={"performance": performance}))


class Replay:
    """In a closed loop the order of steps hardly depends on how long they take. So a fit records them once
    and prices them with NumPy, hundreds of times faster than the engine, and records again when it has moved.
    """

    def __init__(self, run: Measured, performance: Performance) -> None:
        self.run = run
        scenario, timeline = _with(run.scenario, performance), Timeline()
        try:
            check_fit(scenario, run.workload.requests)
            uncached = scenario.only(scenario.policies[0])
            records = (
                Simulation(
                    uncached,
                    run.workload,
                    [()] * len(run.workload.requests),
                    window_of(run.workload, 0),
                    timeline=timeline,
                )
                .run()
                .records
            )
        except BadKey as error:
            raise InputError(f"{run.place}: {error} (give settings with --set serving.KEY=VALUE)") from None
        times = np.array([(r.arrival_s, r.overhead_s, r.first_token_s, r.finished_s) for r in records])
        arrival_s, overhead_s, self._first_s, self._finished_s = times.T
        self._entered_s = arrival_s + overhead_s
        self._prompts = np.array([request.prompt_tokens for request in run.workload.requests])
        self._gaps = np.array([request.output_tokens - 1 for request in run.workload.requests])
        self._steps = np.array(timeline.steps, dtype=float).T
        self.ttfts_s = self._first_s - arrival_s
        self.e2es_s = self._finished_s - arrival_s
        self.ttft_s = float(self.ttfts_s.mean())
        self.tpot_s = self._mean_tpot_s(self._finished_s - self._first_s)

    def _mean_tpot_s(self, decode_s: "np.ndarray") -> float:
        several = self._gaps > 0
        if self.run.tpot_s is None:
            return math.nan
        if not several.any():
            raise InputError(f"{self.run.place}: no request has a second token, so there is no TPOT to compare")
        return float((decode_s[several] / self._gaps[several]).mean())

    def ratios(self, performance: Performance) -> list[float]:
        """Predicted over measured, for each figure that the run has."""
        run = self.run
        if run.workload.concurrency and run.scenario.serving.replicas == 1:
            ttft_s, tpot_s = self._retimed(_with(run.scenario, performance))
        else:
            again = Replay(run, performance)
            ttft_s, tpot_s = again.ttft_s, again.tpot_s
            if run.requests:
                return again._ratios_by_part()
        return [*([tpot_s / run.tpot_s] if run.tpot_s else []), *([ttft_s / run.ttft_s] if run.ttft_comparable else [])]

    def _ratios_by_part(self) -> list[float]:
        """The parts of a run differ in their mix of prefill and decode, which tells the two apart."""
        ttfts_s, e2es_s = np.array(self.run.requests).T
        pairs = ((self.ttfts_s, ttfts_s), (self.e2es_s - self.ttfts_s, e2es_s - ttfts_s))
        parts = np.array_split(np.arange(len(ttfts_s)), min(_PARTS, len(ttfts_s)))
        sums = [(ours[part].sum(), theirs[part].sum()) for ours, theirs in pairs for part in parts]
        return [float(ours / theirs) for ours, theirs in sums if ours and theirs]

    def _retimed(self, scenario: Scenario) -> tuple[float, float]:
        """Mean TTFT and TPOT."""
        model = StepModel(scenario.model, scenario.hardware, scenario.serving)
        _, start_s, end_s, steps, tokens, sequences, prefills, flops, kv_bytes, growth = self._steps
        first_s = model.seconds(tokens, sequences, prefills, flops, kv_bytes)
        lengths_s = steps * (first_s + model.decode_slope_s(sequences, growth) * (steps - 1) / 2)
        shift_s = np.concatenate(([0], np.cumsum(lengths_s - (end_s - start_s))))
        knots_s = np.concatenate((start_s[:1], end_s))

        def moved(times_s: "np.ndarray") -> "np.ndarray":
            return np.asarray(times_s + np.interp(times_s, knots_s, shift_s))

        first_token_s = moved(self._first_s)
        ttft_s = (first_token_s - moved(self._entered_s) + model.request_s(self._prompts)).mean()
        return float(ttft_s), self._mean_tpot_s(moved(self._finished_s) - first_token_s)
