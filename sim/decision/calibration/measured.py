"""One measured run: the scenario that stands for it, and its figures."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import fleet_text
from sim.inputs.workload.request import Workload


@dataclass
class MeasuredRun:
    place: str
    scenario: Scenario
    workload: Workload
    ttft_s: float | None
    tpot_s: float | None
    # False where its protocol is not known, or its scheduler is not vLLM's.
    ttft_comparable: bool = True
    ttft_is_median: bool = False
    output_tokens_per_s: float | None = None
    doubt: str | None = None  # why it is shown, but neither fitted to nor counted in the errors
    # Of its figures, as a share; in a fit, errors beyond it count less and less.
    noise: float = 0.05
    # TTFT and end-to-end, where given.
    requests: list[tuple[float, float]] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)  # of its row, if it is from a table

    @property
    def labels(self) -> dict[str, Any]:
        scenario, requests = self.scenario, self.workload.requests
        return {
            "place": self.place,
            "model": scenario.model.name,
            "hardware": scenario.hardware.name,
            "tensor_parallel": scenario.serving.tensor_parallel,
            "fleet": fleet_text(scenario.serving),
            "disaggregated": bool(scenario.serving.prefilling_replicas),
            "doubt": self.doubt,
            "kv_dtype": scenario.serving.kv_dtype,
            "input_tokens": round(fmean(request.prompt_tokens for request in requests)),
            "output_tokens": round(fmean(request.output_tokens for request in requests)),
            "concurrency": self.workload.concurrency,
        }
