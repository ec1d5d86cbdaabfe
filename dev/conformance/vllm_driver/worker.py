"""Stands in for vLLM's workers.

It returns the workload's tokens, and takes kvworth's time for steps and copies.
"""

from collections import Counter
from typing import Any

from vllm.distributed.kv_transfer.kv_connector.v1.offloading.common import OffloadingWorkerMetadata
from vllm.v1.outputs import KVConnectorOutput, ModelRunnerOutput

from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.step import StepModel
from sim.simulator.physics.topology import Path, Topology

HOST = "dram"
_EMPTY_STEP_S = 1e-4  # an engine with nothing to compute still goes round its loop


class Stream:
    """Copies that run one after the other, as on a CUDA stream."""

    def __init__(self, path: Path) -> None:
        self.moved_bytes = 0
        self._path = path
        self._free_s = 0.0

    def copy(self, at_s: float, kv_bytes: int) -> float:
        """Return when the copy ends."""
        self.moved_bytes += kv_bytes
        self._free_s = max(self._free_s, at_s) + kv_bytes / self._path.bytes_per_s
        return self._free_s + self._path.latency_s


class Worker:
    def __init__(self, scenario: Scenario, texts: list[list[int]], block_bytes: int) -> None:
        self._texts = texts
        self._block_bytes = block_bytes
        self._ranks = scenario.serving.accelerators
        self._cost = StepModel(scenario.model, scenario.hardware, scenario.serving)
        self._free_s = 0.0
        self._held_s = 0.0  # that look-ups and stores take from the next step
        # When each job ends, and the request if it is a load.
        self._copies: dict[int, tuple[float, str | None]] = {}
        self._unsubmitted: dict[int, Any] = {}
        if scenario.cache.tiers:
            topology, connector = Topology(scenario), scenario.cache.connector_in_use
            self.loads = Stream(topology.read(HOST, 0))
            self.stores = Stream(topology.write(HOST, 0))
            self._stall_byte_s = connector.store_stall * topology.store_byte_s(HOST)

    def hold(self, seconds: float) -> None:
        self._held_s += seconds

    def execute(self, plan: Any, requests: dict[str, Any], now_s: float) -> tuple[float, Any]:
        """Return when the step ends, and its output.

        The order is that of v1/worker/gpu/kv_connector.py.
        """
        start_s = max(now_s, self._free_s)
        jobs = plan.kv_connector_metadata
        if jobs:
            start_s = self._submit_stores(jobs, start_s)
        self._free_s = start_s + max(self._step_s(plan, requests) + self._held_s, _EMPTY_STEP_S)
        self._held_s = 0.0
        names = list(plan.num_scheduled_tokens)
        sampled = [self._sample(requests[name]) for name in names]
        transfers = self._after_step(jobs) if jobs else None
        return self._free_s, ModelRunnerOutput(
            req_ids=names, sampled_token_ids=sampled, kv_connector_output=transfers
        )

    def _step_s(self, plan: Any, requests: dict[str, Any]) -> float:
        cost, totals = self._cost, Counter[str]()
        for name, tokens in plan.num_scheduled_tokens.items():
            request = requests[name]
            end = request.num_computed_tokens  # the scheduler has counted this step already
            if tokens == 1 and end > request.num_prompt_tokens:
                totals["kv_bytes"] += cost.reads.bytes(end)
            else:
                totals["kv_bytes"] += cost.reads.bytes(end - tokens)
                totals["flops"] += cost.attention_flops(end - tokens, end)
                totals["prefills"] += 1
        tokens, sequences = plan.total_num_scheduled_tokens, len(plan.num_scheduled_tokens)
        if not tokens:
            return 0.0
        return float(
            cost.seconds(tokens, sequences, totals["prefills"], totals["flops"], totals["kv_bytes"])
        )

    def _sample(self, request: Any) -> list[int]:
        if request.is_prefill_chunk:
            return []
        return [self._texts[int(request.request_id)][request.num_computed_tokens]]

    def _submit_stores(self, jobs: Any, start_s: float) -> float:
        """A store starts with the step after its own.

        Return when this step can start, after those that it flushes.
        """
        flushed = jobs.jobs_to_flush or set()
        due = self._unsubmitted | {
            number: job for number, job in jobs.store_jobs.items() if number in flushed
        }
        self._unsubmitted = {
            number: job for number, job in jobs.store_jobs.items() if number not in flushed
        }
        for number, job in due.items():
            size = len(job.src_spec.block_ids) * self._block_bytes
            self._copies[number] = (self.stores.copy(start_s, size), None)
            self._held_s += size * self._stall_byte_s
        return max(
            [start_s, *(self._copies[number][0] for number in flushed if number in self._copies)]
        )

    def _after_step(self, jobs: Any) -> Any:
        for number, job in jobs.load_jobs.items():
            size = len(job.dst_spec.block_ids) * self._block_bytes
            self._copies[number] = (self.loads.copy(self._free_s, size), job.req_id)
        done = {
            number: name
            for number, (ends_s, name) in self._copies.items()
            if ends_s <= self._free_s
        }
        for number in done:
            del self._copies[number]
        return KVConnectorOutput(
            finished_recving=set(filter(None, done.values())),
            kv_connector_worker_meta=OffloadingWorkerMetadata(dict.fromkeys(done, self._ranks))
            if done
            else None,
        )
