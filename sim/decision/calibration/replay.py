"""A measured run in the engine, and the same run timed again under other constants."""

import math
from functools import cached_property

import numpy as np

from sim.decision.calibration.measured import MeasuredRun
from sim.decision.runner.prepared import WorkloadCache, check_fit
from sim.errors import BadKey, InputError
from sim.inputs.spec.hardware import Performance
from sim.inputs.spec.scenario import Scenario
from sim.inputs.workload.window import window_of
from sim.simulator.engine.log import Timeline
from sim.simulator.engine.simulation import Simulation
from sim.simulator.physics.step import StepModel

_PARTS = 10
_SAMPLES = 100


def _with(scenario: Scenario, performance: Performance) -> Scenario:
    return scenario.tuned(
        hardware=scenario.hardware.model_copy(update={"performance": performance})
    )


def _step_model(run: MeasuredRun, performance: Performance) -> StepModel:
    scenario = run.scenario
    return StepModel(
        scenario.model,
        scenario.hardware.model_copy(update={"performance": performance}),
        scenario.serving,
    )


def _lengths_s(model: StepModel, recorded: "np.ndarray") -> "np.ndarray":
    _, _, _, steps, tokens, sequences, prefills, flops, kv_bytes, growth = recorded
    first_s = model.seconds(tokens, sequences, prefills, flops, kv_bytes)
    return np.asarray(steps * (first_s + model.decode_slope_s(sequences, growth) * (steps - 1) / 2))


class Replay:
    """In a closed loop the order of steps hardly depends on how long they take.

    So a fit records them once and prices them with NumPy, hundreds of times faster than the engine,
    and records again when it has moved.
    """

    def __init__(self, run: MeasuredRun, performance: Performance) -> None:
        self.run = run
        scenario, timeline = _with(run.scenario, performance), Timeline()
        try:
            check_fit(scenario, run.workload.requests)
            alone = scenario.only(scenario.policies[0])
            paths = (
                WorkloadCache().prepare(alone, "").paths
                if alone.policies[0].caches
                else [()] * len(run.workload.requests)
            )
            records = (
                Simulation(
                    alone,
                    run.workload,
                    list(paths),
                    window_of(run.workload, 0),
                    timeline=timeline,
                )
                .run()
                .records
            )
        except BadKey as error:
            raise InputError(
                f"{run.place}: {error} (give settings with --set serving.KEY=VALUE)"
            ) from None
        times = np.array(
            [(r.arrival_s, r.overhead_s, r.first_token_s, r.finished_s) for r in records]
        )
        arrival_s, overhead_s, self._first_s, self._finished_s = times.T
        self._entered_s = arrival_s + overhead_s
        self._prompts = np.array([request.prompt_tokens for request in run.workload.requests])
        self._gaps = np.array([request.output_tokens - 1 for request in run.workload.requests])
        self._steps = np.array(timeline.steps, dtype=float).T
        self.ttfts_s = self._first_s - arrival_s
        self.e2es_s = self._finished_s - arrival_s
        self.ttft_s = self._typical_s(self.ttfts_s)
        self.tpot_s = self._mean_tpot_s(self._finished_s - self._first_s)
        self.output_tokens_per_s = self._throughput(self._finished_s)

    def _typical_s(self, ttfts_s: "np.ndarray") -> float:
        return float(np.median(ttfts_s) if self.run.ttft_is_median else ttfts_s.mean())

    def _throughput(self, finished_s: "np.ndarray") -> float:
        return float((self._gaps + 1).sum() / finished_s.max())

    def _mean_tpot_s(self, decode_s: "np.ndarray") -> float:
        several = self._gaps > 0
        if self.run.tpot_s is None:
            return math.nan
        if not several.any():
            raise InputError(
                f"{self.run.place}: no request has a second token, so there is no TPOT to compare"
            )
        return float((decode_s[several] / self._gaps[several]).mean())

    def ratios(self, performance: Performance) -> list[float]:
        """Predicted over measured, for each figure that the run has."""
        run = self.run
        measured = (
            run.tpot_s,
            run.ttft_s if run.ttft_comparable else None,
            run.output_tokens_per_s,
        )
        if not run.workload.concurrency or run.scenario.serving.fleet_replicas > 1:
            again = Replay(run, performance)
            if run.requests:
                return again._ratios_by_part()
            predicted = again.tpot_s, again.ttft_s, again.output_tokens_per_s
        elif run.tpot_s and not any(measured[1:]):
            return [self._sampled_tpot_s(_step_model(run, performance)) / run.tpot_s]
        else:
            predicted = self._retimed(_step_model(run, performance))
        return [ours / theirs for ours, theirs in zip(predicted, measured, strict=True) if theirs]

    @cached_property
    def _sample(self) -> "np.ndarray":
        """Return steps of every length, each standing for an equal part of the time that requests
        spent decoding.
        """
        _, start_s, end_s, steps, *_ = self._steps
        middle_s = (start_s + end_s) / 2
        decoding = np.searchsorted(np.sort(self._first_s), middle_s) - np.searchsorted(
            np.sort(self._finished_s), middle_s
        )
        order = np.argsort((end_s - start_s) / steps)
        spent = np.cumsum((decoding * (end_s - start_s))[order])
        return np.asarray(
            self._steps[
                :, order[np.searchsorted(spent, (np.arange(_SAMPLES) + 0.5) / _SAMPLES * spent[-1])]
            ]
        )

    def _sampled_tpot_s(self, model: StepModel) -> float:
        _, start_s, end_s, *_ = self._sample
        return self.tpot_s * float((_lengths_s(model, self._sample) / (end_s - start_s)).mean())

    def _ratios_by_part(self) -> list[float]:
        """The parts of a run differ in their mix of prefill and decode, which tells the two
        apart.
        """
        ttfts_s, e2es_s = np.array(self.run.requests).T
        pairs = ((self.ttfts_s, ttfts_s), (self.e2es_s - self.ttfts_s, e2es_s - ttfts_s))
        parts = np.array_split(np.arange(len(ttfts_s)), min(_PARTS, len(ttfts_s)))
        sums = [(ours[part].sum(), theirs[part].sum()) for ours, theirs in pairs for part in parts]
        return [float(ours / theirs) for ours, theirs in sums if ours and theirs]

    def _retimed(self, model: StepModel) -> tuple[float, float, float]:
        """Mean TPOT, mean TTFT and throughput."""
        _, start_s, end_s, *_ = self._steps
        shift_s = np.concatenate(
            ([0], np.cumsum(_lengths_s(model, self._steps) - (end_s - start_s)))
        )
        knots_s = np.concatenate((start_s[:1], end_s))

        def moved(times_s: "np.ndarray") -> "np.ndarray":
            return np.asarray(times_s + np.interp(times_s, knots_s, shift_s))

        first_token_s = moved(self._first_s)
        ttft_s = self._typical_s(
            first_token_s - moved(self._entered_s) + model.request_s(self._prompts)
        )
        finished_s = moved(self._finished_s)
        return self._mean_tpot_s(finished_s - first_token_s), ttft_s, self._throughput(finished_s)


class DecodeStep:
    """A disaggregated closed loop as a fit sees it: one decode step, whose batch follows from
    Little's law.
    """

    def __init__(self, run: MeasuredRun, ttft_s: float, tpot_s: float) -> None:
        self.run, self._tpot_s = run, tpot_s
        labels, serving = run.labels, run.scenario.serving
        decode_s = tpot_s * labels["output_tokens"]
        decoders = serving.fleet_replicas - serving.prefilling_replicas
        self._batch = max(
            1, round(labels["concurrency"] * decode_s / (ttft_s + decode_s) / decoders)
        )
        self._context = labels["input_tokens"] + labels["output_tokens"] // 2

    def ratios(self, performance: Performance) -> list[float]:
        model = _step_model(self.run, performance)
        return [
            model.decode_s(self._batch, self._batch * model.reads.bytes(self._context))
            / self._tpot_s
        ]


Recording = Replay | DecodeStep


def record(run: MeasuredRun, performance: Performance) -> Recording:
    """Return the run in the form that is quickest to time again under other constants."""
    if (
        run.scenario.serving.prefilling_replicas
        and run.workload.concurrency
        and run.ttft_s
        and run.tpot_s
    ):
        return DecodeStep(run, run.ttft_s, run.tpot_s)
    return Replay(run, performance)
