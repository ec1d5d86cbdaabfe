"""LMCache's real chunking and LRU, under one request at a time.

Its engine needs a GPU, so the look-up and the store that it would make for each request are made
here. HBM's hits are those of the real vLLM, which a tier does not change while requests come one at
a time.
"""

from types import SimpleNamespace

from dev.conformance import gpu_stubs
from dev.conformance.traffic import Served, requests_of, token_ids
from dev.conformance.vllm_driver import run as vllm
from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.kv import stored_layout

gpu_stubs.install()

from lmcache.inprocess.v1.config import LMCacheEngineConfig
from lmcache.inprocess.v1.storage_backend.cache_policy.lru import LRUCachePolicy
from lmcache.inprocess.v1.token_database import ChunkedTokenDatabase


def serve(scenario: Scenario) -> Served:
    config = LMCacheEngineConfig.from_defaults()
    database = ChunkedTokenDatabase(config)
    chunk_bytes = config.chunk_size * stored_layout(scenario.model, scenario.serving).token_bytes
    room = int(scenario.cache.tiers["dram"].capacity_bytes) // chunk_bytes
    policy = LRUCachePolicy()
    held = policy.init_mutable_mapping()
    (loading,) = scenario.policies
    in_hbm = vllm.serve(scenario.only(loading.model_copy(update={"kind": "hbm"}))).hits["hbm"]
    requests = requests_of(scenario)
    served = Served({"hbm": in_hbm, "dram": []}, [], [], [], {"dram": 0})
    for request, text, hbm_tokens in zip(requests, token_ids(requests), in_hbm, strict=True):
        keys = [
            key
            for _, _, key in database.process_tokens(text[: request.prompt_tokens], make_key=False)
        ]
        found = next((place for place, key in enumerate(keys) if key not in held), len(keys))
        served.hits["dram"].append(max(0, found * config.chunk_size - hbm_tokens))
        for key in reversed(keys[:found]):  # as LocalCPUBackend.touch_cache
            policy.update_on_hit(key, held)
        for key in keys[found:]:  # as LocalCPUBackend.allocate and submit_put_task
            if key in held:
                continue
            if len(held) == room:
                del held[policy.get_evict_candidates(held)[0]]
            held[key] = SimpleNamespace(can_evict=True)
            served.stored_bytes["dram"] += chunk_bytes
    return served
