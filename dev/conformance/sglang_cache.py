"""Drive SGLang's real radix cache and HiCache's host tier, one request at a time.

SGLang's scheduler needs a GPU, so this module makes the scheduler's calls for each request itself.
The fake memory pools, and the fake controller that copies between them, only count tokens.
"""

from array import array
from types import SimpleNamespace
from typing import Any

import torch

from dev.conformance import gpu_stubs
from dev.conformance.traffic import Served, requests_of, token_ids
from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.kv import stored_layout

gpu_stubs.install()

from sglang.srt.mem_cache import base_prefix_cache as calls
from sglang.srt.mem_cache.cache_init_params import CacheInitParams
from sglang.srt.mem_cache.kv.plan import TreeSlot
from sglang.srt.mem_cache.radix_cache import RadixKey
from sglang.srt.mem_cache.unified_radix_cache import TREE_TOKEN, UnifiedRadixCache


class _Pool:
    """A stand-in for SGLang's HBM allocator and for its host memory pool.

    It only counts free tokens, so every slot that it hands out has the index 0.
    """

    page_size = 1
    device = "cpu"
    shared_allocation_domain = None
    pools_share_memory = False
    hands_out_virtual_ids = False

    def __init__(self, tokens: int) -> None:
        self.free_tokens = tokens

    def available_size(self) -> int:
        return self.free_tokens

    owner_available_size = available_size

    def take(self, tokens: int) -> Any:
        assert tokens <= self.free_tokens, "the cache has not made room"
        self.free_tokens -= tokens
        return torch.zeros(tokens, dtype=torch.int64)

    def free(self, slots: Any, **_: Any) -> None:
        self.free_tokens += len(slots)

    free_token_rows = free_owner_rows = free

    def free_units(self, _: str, slots: Any, **__: Any) -> None:
        self.free(slots)


class _Cache(UnifiedRadixCache):
    """SGLang's radix cache on fake pools. Copies between HBM and the host finish at once."""

    def __init__(self, hbm_tokens: int, host_tokens: int) -> None:
        self.hbm = _Pool(hbm_tokens)
        self.stored_tokens = 0
        slots = (TreeSlot(component="FULL", family=TREE_TOKEN),)
        super().__init__(
            CacheInitParams(False, None, self.hbm, 1, tree_slots=slots, tree_core_backend="python")
        )
        (full,) = self.components.values()
        full.storage_and_sub_pool = lambda: (self.hbm, "")
        if host_tokens:
            host = _Pool(host_tokens)
            self.host_pool_group = host
            full._full_kv_pool_host = host
            host.anchor_entry = SimpleNamespace(host_pool=host)
            self.cache_controller = SimpleNamespace(
                mem_pool_host=host, write_policy="write_through", write=self._write, load=self._load
            )
            self.tree_core.set_hicache_enabled()
            self.write_through_threshold = 1
            self.load_back_threshold = 10

    def kv_storage(self) -> _Pool:
        return self.hbm

    def _write(self, slots: Any, **_: Any) -> Any:
        self.stored_tokens += len(slots)
        return self.host_pool_group.take(len(slots))

    def _load(self, host_indices: Any, **_: Any) -> Any:
        return self.hbm.take(len(host_indices))

    def serve(self, text: list[int], prompt_tokens: int) -> tuple[int, int]:
        """Prefill and decode one request. Return its hits in HBM and in the host tier."""
        match = self._match(text[: prompt_tokens - 1])
        node = match.last_device_node
        loaded_tokens = 0
        if match.host_hit_length and self.load_back(match.best_match_node):
            node = match.best_match_node
            loaded_tokens = match.host_hit_length
            self._end_load(node)
        cached_tokens = match.device_prefix_len + loaded_tokens
        # Insert the prompt after the prefill, and the answer after the decode. The last token of
        # the answer has no KV.
        for end in (prompt_tokens, len(text) - 1):
            lock = self.inc_lock_ref(node).to_dec_params()
            self._make_room(end - cached_tokens)
            self.hbm.take(end - cached_tokens)
            slots = torch.zeros(end, dtype=torch.int64)
            self.insert(
                calls.InsertParams(key=_key(text[:end]), value=slots, prev_prefix_len=cached_tokens)
            )
            self._end_writes()
            self.dec_lock_ref(node, lock)
            node = self._match(text[:end]).last_device_node
            cached_tokens = end
        return match.device_prefix_len, loaded_tokens

    def _match(self, tokens: list[int]) -> Any:
        return self.match_prefix(calls.MatchPrefixParams(key=_key(tokens)))

    def _make_room(self, tokens: int) -> None:
        if tokens > self.hbm.free_tokens:
            self.evict(calls.EvictParams(num_tokens=tokens - self.hbm.free_tokens))

    def _end_load(self, node: Any) -> None:
        _, lock, host_lock = self.ongoing_load_back.pop(node)
        self.dec_lock_ref(node, lock)
        self.dec_host_lock_ref(node, host_lock)
        self.tree_core.finish_load_back(node)

    def _end_writes(self) -> None:
        if self.queued_backups:
            self._drain_queued_backups()
        for node in list(self.ongoing_write_through):
            self._finish_write_through_ack(node)


def _key(tokens: list[int]) -> Any:
    return RadixKey(array("q", tokens))


def serve(scenario: Scenario) -> Served:
    token_bytes = stored_layout(scenario.model, scenario.serving).token_bytes
    host = scenario.cache.tiers.get("dram")
    hbm_tokens = scenario.serving.kv_capacity_tokens or 0
    host_tokens = int(host.capacity_bytes) // token_bytes if host else 0
    cache = _Cache(hbm_tokens, host_tokens)
    requests = requests_of(scenario)
    hits = [
        cache.serve(text, request.prompt_tokens)
        for request, text in zip(requests, token_ids(requests), strict=True)
    ]
    hbm_hits = [in_hbm for in_hbm, _ in hits]
    served = Served(hits={"hbm": hbm_hits}, preemptions=[], admission_rank=[], ttft_s=[])
    if host:
        served.hits["dram"] = [loaded for _, loaded in hits]
        served.stored_bytes["dram"] = cache.stored_tokens * token_bytes
    return served
