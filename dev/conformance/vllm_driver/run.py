"""The loop of vLLM's engine core, and its clients, on a simulated clock."""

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
    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self._scenario = scenario
        self._requests = requests_of(scenario)
        self._texts = token_ids(self._requests)
        self._cost = StepModel(scenario.model, scenario.hardware, scenario.serving)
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
        self._unsent: list[tuple[float, int]] = []  # a heap of arrivals
        # In order of arrival, with when each is ready.
        self._tokenizing: deque[tuple[float, int]] = deque()
        self._followers: dict[Request, list[int]] = defaultdict(list)
        self._unanswered = [len(request.after) for request in self._requests]
        self._live: dict[str, Any] = {}
        self._arrival_s = [0.0] * len(self._requests)
        self._admitted: dict[int, None] = {}  # in order
        none = [0] * len(self._requests)
        hits = {source: list(none) for source in ("hbm", *scenario.cache.tiers)}
        self._served = Served(hits, list(none), [], [0.0] * len(none))
        self._disk: dict[str, Stream] = {}
        self._watch_admissions()
        if DISK in scenario.cache.tiers:
            self._time_the_disk()

    def _watch_admissions(self) -> None:
        """vLLM counts a request's hits, by source, as it gives it its blocks."""
        manager = self._scheduler.kv_cache_manager
        record = manager.record_prefix_cache_stats
        lookup_token_s = self._scenario.cache.connector_in_use.lookup_token_s

        def admitted(request: Any, local_tokens: int) -> None:
            record(request, local_tokens)
            index = int(request.request_id)
            if index in self._admitted:
                return
            self._admitted[index] = None
            self._worker.hold(lookup_token_s * request.num_prompt_tokens)
            self._served.hits["hbm"][index] = local_tokens
            if external := request.prefill_stats.num_external_cached_tokens:
                for source, tokens in self._scheduler.connector.get_external_cache_hit_sources(
                    request, external
                ).items():
                    self._served.hits[_TIER_OF_SOURCE[source.value]][index] = tokens

        manager.record_prefix_cache_stats = admitted

    def _time_the_disk(self) -> None:
        topology = Topology(self._scenario)
        reads = self._disk["reads"] = Stream(topology.demote(DISK, HOST, 0))
        writes = self._disk["writes"] = Stream(topology.demote(HOST, DISK, 0))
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
        steps: deque[tuple[Any, float, Any]] = deque()  # planned, with their ends and their outputs
        while self._unsent or self._tokenizing or steps or scheduler.has_requests():
            self._take_requests(idle=not steps and not scheduler.has_requests())
            if scheduler.should_schedule():
                plan = scheduler.schedule()
                steps.append((plan, *self._worker.execute(plan, self._live, self._now_s)))
                has_more = plan.total_num_scheduled_tokens or scheduler.should_schedule()
                if has_more and len(steps) < self._config.max_concurrent_batches:
                    continue
            plan, end_s, output = steps.popleft()
            self._now_s = max(self._now_s, end_s)
            for outputs in scheduler.update_from_output(plan, output).values():
                for each in outputs.outputs:
                    self._give_out(each)
        scheduler.shutdown()
        return self._totals()

    def _take_requests(self, *, idle: bool) -> None:
        if idle and not self._tokenizing:
            self._now_s = max(self._now_s, self._unsent[0][0])
        while self._unsent and self._unsent[0][0] <= self._now_s:
            arrival_s, index = heapq.heappop(self._unsent)
            self._arrival_s[index] = arrival_s
            self._tokenizing.append(
                (arrival_s + self._cost.request_s(self._requests[index].prompt_tokens), index)
            )
        if idle:
            self._now_s = max(self._now_s, self._tokenizing[0][0])
        while self._tokenizing and self._tokenizing[0][0] <= self._now_s:
            ready_s, index = self._tokenizing.popleft()
            request = self._requests[index]
            prompt = self._texts[index][: request.prompt_tokens]
            sampling = SamplingParams(max_tokens=request.output_tokens, ignore_eos=True)
            real = VllmRequest(
                str(index), prompt, sampling, None, arrival_time=ready_s, block_hasher=self._hasher
            )
            self._live[real.request_id] = real
            self._scheduler.add_request(real)

    def _give_out(self, output: Any) -> None:
        index = int(output.request_id)
        if not self._served.ttft_s[index]:
            self._served.ttft_s[index] = self._now_s - self._arrival_s[index]
        if output.finish_reason is None:
            return
        real = self._live.pop(output.request_id)
        assert list(real.all_token_ids) == self._texts[index], "the fake model has lost its place"
        self._served.preemptions[index] = real.num_preemptions
        for follower in self._followers[self._requests[index]]:
            self._unanswered[follower] -= 1
            if not self._unanswered[follower]:
                heapq.heappush(
                    self._unsent, (self._now_s + self._requests[follower].think_s, follower)
                )

    def _totals(self) -> Served:
        served = self._served
        served.admission_rank = ranks(list(self._admitted))
        if self._scenario.cache.tiers:
            served.stored_bytes[HOST] = self._worker.stores.moved_bytes
        if self._disk:
            served.stored_bytes[HOST] += self._disk["reads"].moved_bytes
            served.stored_bytes[DISK] = self._disk["writes"].moved_bytes
        return served
