"""Run the loop of vLLM's engine core, and its clients, on a simulated clock."""

import heapq
from collections import defaultdict, deque
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dev.conformance.traffic import Served, ranks, requests_of, token_ids
from dev.conformance.vllm_driver.engine import engine_config, scheduler_of
from sim.inputs.spec.scenario import Scenario
from sim.inputs.workload.request import Request
from sim.simulator.physics.kv import kv_copies
from sim.simulator.physics.step import StepModel
from sim.simulator.physics.topology import Topology

# isort: split
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import get_hash_fn_by_name
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.request import Request as VllmRequest

from dev.conformance.vllm_driver.worker import HOST, Stream, Worker

DISK = "nvme"
_TIER_OF_SOURCE = {"host": HOST, "disk": DISK}


def serve(scenario: Scenario) -> Served:
    with TemporaryDirectory() as folder:
        return _Run(scenario, Path(folder)).serve()


class _Run:
    """One run of a scenario on the real scheduler. A request's id is its index in the workload."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self._scenario = scenario
        self._requests = requests_of(scenario)
        self._texts = token_ids(self._requests)
        self._step_model = StepModel(scenario.model, scenario.hardware, scenario.serving)
        self._config = engine_config(scenario, max(map(len, self._texts)) + 1, folder)
        if DISK in scenario.cache.tiers:
            extra = self._config.kv_transfer_config.kv_connector_extra_config
            extra["secondary_tiers"] = [
                {"type": "Disk", "module_path": "dev.conformance.vllm_driver.disk"}
            ]
        self._scheduler = scheduler_of(self._config, scenario.model)
        rank_bytes = self._scheduler.kv_cache_config.max_stage_bytes_per_block
        self._block_bytes = round(
            rank_bytes * scenario.serving.ranks / kv_copies(scenario.model, scenario.serving)
        )
        self._worker = Worker(scenario, self._texts, self._block_bytes)
        hash_function = get_hash_fn_by_name("sha256")
        init_none_hash(hash_function)
        self._hasher = get_request_block_hasher(self._scheduler.hash_block_size, hash_function)

        self._now_s = 0.0
        self._unsent: list[tuple[float, int]] = []  # a heap of (arrival time, request index)
        # The requests being tokenized, as (ready time, request index) in order of arrival.
        self._tokenizing: deque[tuple[float, int]] = deque()
        # A follower, such as a chat's next turn, is sent only after earlier requests have finished.
        self._followers: dict[Request, list[int]] = defaultdict(list)
        self._pending_dependencies = [len(request.after) for request in self._requests]
        self._live_requests: dict[str, Any] = {}
        self._arrival_s = [0.0] * len(self._requests)
        self._admitted: dict[int, None] = {}  # an ordered set of request indexes
        count = len(self._requests)
        self._served = Served(
            hits={source: [0] * count for source in ("hbm", *scenario.cache.tiers)},
            preemptions=[0] * count,
            admission_rank=[],
            ttft_s=[0.0] * count,
        )
        self._disk: dict[str, Stream] = {}
        self._watch_admissions()
        if DISK in scenario.cache.tiers:
            self._connect_disk()

    def _watch_admissions(self) -> None:
        """Record each request's hits, by wrapping the method that vLLM calls when it admits one."""
        manager = self._scheduler.kv_cache_manager
        record_stats = manager.record_prefix_cache_stats
        lookup_token_s = self._scenario.cache.connector_in_use.lookup_token_s

        def on_admission(request: Any, local_tokens: int) -> None:
            record_stats(request, local_tokens)
            index = int(request.request_id)
            if index in self._admitted:
                return
            self._admitted[index] = None
            self._worker.hold(lookup_token_s * request.num_prompt_tokens)
            self._served.hits["hbm"][index] = local_tokens
            external_tokens = request.prefill_stats.num_external_cached_tokens
            if external_tokens:
                connector = self._scheduler.connector
                by_source = connector.get_external_cache_hit_sources(request, external_tokens)
                for source, tokens in by_source.items():
                    self._served.hits[_TIER_OF_SOURCE[source.value]][index] = tokens

        manager.record_prefix_cache_stats = on_admission

    def _connect_disk(self) -> None:
        """Give the fake disk this run's clock, and streams that time its reads and writes."""
        topology = Topology(self._scenario)
        reads = Stream(topology.demote(DISK, HOST, 0))
        writes = Stream(topology.demote(HOST, DISK, 0))
        self._disk = {"reads": reads, "writes": writes}
        (disk,) = self._scheduler.connector.connector_scheduler.manager.secondary_tiers
        disk.now_s = lambda: self._now_s
        disk.read = lambda chunks: reads.copy(self._now_s, chunks * self._block_bytes)
        disk.write = lambda chunks: writes.copy(self._now_s, chunks * self._block_bytes)

    def serve(self) -> Served:
        for index, request in enumerate(self._requests):
            for earlier in request.after:
                self._followers[earlier].append(index)
            if not request.after:
                heapq.heappush(self._unsent, (request.arrival_s, index))
        scheduler = self._scheduler
        steps: deque[tuple[Any, float, Any]] = deque()  # steps in flight: (plan, end time, output)
        while self._unsent or self._tokenizing or steps or scheduler.has_requests():
            self._submit_arrivals(idle=not steps and not scheduler.has_requests())
            if scheduler.should_schedule():
                plan = scheduler.schedule()
                end_s, output = self._worker.execute(plan, self._live_requests, self._now_s)
                steps.append((plan, end_s, output))
                has_more = plan.total_num_scheduled_tokens or scheduler.should_schedule()
                if has_more and len(steps) < self._config.max_concurrent_batches:
                    continue  # plan the next step before this one ends
            plan, end_s, output = steps.popleft()
            self._now_s = max(self._now_s, end_s)
            for outputs in scheduler.update_from_output(plan, output).values():
                for request_output in outputs.outputs:
                    self._handle_output(request_output)
        scheduler.shutdown()
        return self._totals()

    def _submit_arrivals(self, *, idle: bool) -> None:
        """Give the scheduler every request that is ready.

        If the scheduler is idle, first advance the clock until a request is ready.
        """
        if idle and not self._tokenizing:
            self._now_s = max(self._now_s, self._unsent[0][0])
        while self._unsent and self._unsent[0][0] <= self._now_s:
            arrival_s, index = heapq.heappop(self._unsent)
            self._arrival_s[index] = arrival_s
            tokenize_s = self._step_model.request_s(self._requests[index].prompt_tokens)
            self._tokenizing.append((arrival_s + tokenize_s, index))
        if idle:
            self._now_s = max(self._now_s, self._tokenizing[0][0])
        while self._tokenizing and self._tokenizing[0][0] <= self._now_s:
            ready_s, index = self._tokenizing.popleft()
            request = self._requests[index]
            prompt = self._texts[index][: request.prompt_tokens]
            sampling = SamplingParams(max_tokens=request.output_tokens, ignore_eos=True)
            vllm_request = VllmRequest(
                str(index), prompt, sampling, None, arrival_time=ready_s, block_hasher=self._hasher
            )
            self._live_requests[vllm_request.request_id] = vllm_request
            self._scheduler.add_request(vllm_request)

    def _handle_output(self, output: Any) -> None:
        """Record a request's first token. When the request finishes, schedule its followers."""
        index = int(output.request_id)
        if not self._served.ttft_s[index]:
            self._served.ttft_s[index] = self._now_s - self._arrival_s[index]
        if output.finish_reason is None:
            return
        vllm_request = self._live_requests.pop(output.request_id)
        assert list(vllm_request.all_token_ids) == self._texts[index], (
            "the fake model has lost its place"
        )
        self._served.preemptions[index] = vllm_request.num_preemptions
        for follower in self._followers[self._requests[index]]:
            self._pending_dependencies[follower] -= 1
            if not self._pending_dependencies[follower]:
                arrival_s = self._now_s + self._requests[follower].think_s
                heapq.heappush(self._unsent, (arrival_s, follower))

    def _totals(self) -> Served:
        served = self._served
        served.admission_rank = ranks(list(self._admitted))
        if self._scenario.cache.tiers:
            served.stored_bytes[HOST] = self._worker.stores.moved_bytes
        if self._disk:
            served.stored_bytes[HOST] += self._disk["reads"].moved_bytes
            served.stored_bytes[DISK] = self._disk["writes"].moved_bytes
        return served
