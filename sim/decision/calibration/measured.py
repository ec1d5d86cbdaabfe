"""A step-time run: a serving benchmark that someone measured, and the scenario that replays it."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import fleet_text
from sim.inputs.workload.request import Workload


@dataclass
class MeasuredRun:
    """A figure that was not measured is None."""

    place: str  # the file and the line, for messages
    scenario: Scenario
    workload: Workload
    ttft_s: float | None
    tpot_s: float | None
    # False if the benchmark's protocol is unknown, or its engine does not schedule as vLLM does.
    ttft_comparable: bool = True
    ttft_is_median: bool = False  # otherwise it is the mean
    output_tokens_per_s: float | None = None
    # A reason to distrust the run. Such a run is shown, but left out of fits and error summaries.
    doubt: str | None = None
    # The relative error that is expected of the figures. A fit discounts errors far beyond it.
    noise: float = 0.05
    # The TTFT and the end-to-end latency of each request in seconds, if the file has them.
    requests: list[tuple[float, float]] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)  # the run's row, if it is from a table

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that identify the run in a report."""
        serving = self.scenario.serving
        requests = self.workload.requests
        return {
            "place": self.place,
            "model": self.scenario.model.name,
            "hardware": self.scenario.hardware.name,
            "tensor_parallel": serving.tensor_parallel,
            "fleet": fleet_text(serving),
            "disaggregated": bool(serving.prefilling_replicas),
            "doubt": self.doubt,
            "kv_dtype": serving.kv_dtype,
            "input_tokens": round(fmean(request.prompt_tokens for request in requests)),
            "output_tokens": round(fmean(request.output_tokens for request in requests)),
            "concurrency": self.workload.concurrency,
        }
