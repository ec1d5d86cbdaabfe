"""HBM, a tier and the reuse curve hit exactly what a plain block-by-block LRU hits.

The real caches work on nodes of the prefix tree, which are runs of blocks. Here a prompt is a list
of block ids, and a token has one byte of KV.
"""

from array import array
from collections import OrderedDict
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim.simulator.cache.index
from sim.inputs.workload.request import Request
from sim.inputs.workload.traces.chains import PrefixTreeBuilder
from sim.simulator.cache.eviction import CacheView
from sim.simulator.cache.hbm import Allocation, HbmPool
from sim.simulator.cache.index import BlockIndex
from sim.simulator.cache.oracle import Oracle
from sim.simulator.cache.reuse import find_reuses
from sim.simulator.cache.tier import TierCache, size_of
from sim.simulator.cache.tree import build_paths, pieces_of
from sim.simulator.physics.kv import KvLayout
from sim.simulator.policy.eviction import Lru

IS_COMPILED = not sim.simulator.cache.index.__file__.endswith(".py")
BLOCK_TOKENS = 4
TOKEN_BYTES = 1
BLOCK_BYTES = BLOCK_TOKENS * TOKEN_BYTES
MAX_PROMPT_BLOCKS = 9

# Block 0 is the most likely, so that prompts often share long prefixes.
BLOCK_IDS = st.sampled_from([0, 0, 0, 1, 2])
PROMPT = st.lists(BLOCK_IDS, min_size=1, max_size=MAX_PROMPT_BLOCKS)
PROMPTS = st.lists(PROMPT, min_size=1, max_size=40)
UNUSED_VIEW = CacheView(
    0.0, float, Oracle([])
)  # An eviction rule needs a view, but LRU ignores it.


def reference_hit_blocks(prompts, capacity_blocks):
    """Return how many blocks each prompt hits in an LRU that keys a block by its whole prefix."""
    cache = OrderedDict()
    hit_blocks = []
    for prompt in prompts:
        keys = [tuple(prompt[:length]) for length in range(1, len(prompt) + 1)]
        hits = 0
        while hits < len(keys) and keys[hits] in cache:
            hits += 1
        hit_blocks.append(hits)
        # The front of a prompt is used last, so a prefix is evicted from its end.
        for key in reversed(keys):
            cache[key] = None
            cache.move_to_end(key)
        while len(cache) > capacity_blocks:
            cache.popitem(last=False)
    return hit_blocks


def tree_paths(prompts):
    chains = PrefixTreeBuilder(BLOCK_TOKENS)
    requests = []
    for prompt in prompts:
        content = chains.add(array("q", prompt))
        requests.append(Request(0, BLOCK_TOKENS * len(prompt), 1, content))
    return build_paths(requests, KvLayout(TOKEN_BYTES), BLOCK_TOKENS)


@settings(max_examples=300)
@given(prompts=PROMPTS, capacity_blocks=st.integers(MAX_PROMPT_BLOCKS, 40))
def test_hbm_equals_a_block_lru(prompts, capacity_blocks):
    hbm = HbmPool(BLOCK_BYTES * capacity_blocks, TOKEN_BYTES, Lru(UNUSED_VIEW))
    hit_blocks = []

    for path in tree_paths(prompts):
        prompt_tokens = path[-1].end
        hit_tokens = hbm.cached_tokens(path)
        hit_blocks.append(hit_tokens // BLOCK_TOKENS)
        allocation = Allocation(path)
        assert hbm.admit(allocation, hit_tokens, prompt_tokens - hit_tokens)
        hbm.publish(allocation, prompt_tokens)
        hbm.release(allocation)

    assert hit_blocks == reference_hit_blocks(prompts, capacity_blocks)


def tier_hit_bytes(tier, path):
    source = SimpleNamespace(span=tier.spans.get)  # The index needs nothing else of a source.
    extents = BlockIndex().extents(None, path, 0, path[-1].end, [source])
    return sum(extent.bytes for extent in extents)


def store_in_tier(tier, path):
    """Go through the stages of a store, with no time between them."""
    now_s = 0
    used_nodes = list(reversed(path))
    missing = tier.missing_pieces(pieces_of(path, 0, path[-1].end), now_s)
    tier.make_room(size_of(missing), used_nodes, None, now_s)
    written = tier.fitting(missing)
    tier.begin_write(written, size_of(written))
    tier.finish_write(written, size_of(written), written, used_nodes, now_s)


@pytest.mark.skipif(IS_COMPILED, reason="compiled code refuses a fake source")
@settings(max_examples=300)
@given(prompts=PROMPTS, capacity_blocks=st.integers(0, 40))
def test_a_tier_equals_a_block_lru(prompts, capacity_blocks):
    tier = TierCache(BLOCK_BYTES * capacity_blocks, Lru(UNUSED_VIEW))
    hit_blocks = []

    for path in tree_paths(prompts):
        hit_blocks.append(tier_hit_bytes(tier, path) // BLOCK_BYTES)
        store_in_tier(tier, path)

    assert hit_blocks == reference_hit_blocks(prompts, capacity_blocks)


@settings(max_examples=200)
@given(prompts=PROMPTS)
def test_the_reuse_curve_equals_a_block_lru_of_each_size(prompts):
    prompt_tokens = [BLOCK_TOKENS * len(prompt) for prompt in prompts]

    reuses = find_reuses(tree_paths(prompts), prompt_tokens, BLOCK_TOKENS)

    for capacity_blocks in (0, 1, 2, 3, 5, 8, 13, 21, 34, 1000):
        expected_tokens = BLOCK_TOKENS * sum(reference_hit_blocks(prompts, capacity_blocks))
        assert reuses.hit_tokens(BLOCK_TOKENS * capacity_blocks) == expected_tokens
