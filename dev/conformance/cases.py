"""The workloads and set-ups on which kvworth is compared with the real products."""

from dataclasses import dataclass, field
from random import Random
from typing import Any

import sim
from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.kv import stored_layout

Data = dict[str, Any]


def _lognormal(mean: int, most: int) -> Data:
    return {"dist": "lognormal", "mean": mean, "std": mean * 2 // 3, "max": most}


def chats(rate: float, conversations: int = 120) -> Data:
    lengths = {
        "system_tokens": 400,
        "user_tokens": _lognormal(700, 2400),
        "output_tokens": _lognormal(180, 600),
    }
    think_time = {"dist": "exponential", "mean": "10 s"}
    return {
        "kind": "chat",
        "rate": rate,
        "conversations": conversations,
        "turns": 5,
        "think_time": think_time,
    } | lengths


def documents(rate: float, requests: int = 600) -> Data:
    lengths = {
        "prefix_tokens": _lognormal(4000, 12_000),
        "suffix_tokens": _lognormal(200, 600),
        "output_tokens": 40,
    }
    return {
        "kind": "shared_prefix",
        "rate": rate,
        "requests": requests,
        "prefixes": 50,
        "order": "zipf",
    } | lengths


def agents(rate: float, tasks: int = 50) -> Data:
    lengths = {
        "system_tokens": 2000,
        "tool_tokens": _lognormal(500, 2000),
        "output_tokens": _lognormal(80, 300),
    }
    shape = {
        "steps": 8,
        "fan_out": 3,
        "fan_out_every": 4,
        "tool_time": {"dist": "exponential", "mean": "20 s"},
    }
    return {"kind": "agent", "rate": rate, "tasks": tasks} | lengths | shape


def batch(order: str) -> Data:
    lengths = {
        "core_tokens": 300,
        "item_tokens": _lognormal(2500, 6000),
        "question_tokens": 60,
        "output_tokens": 30,
    }
    return {"kind": "batch", "items": 30, "questions": 6, "order": order} | lengths


# The driver's disk is one stream at the tier's whole rate, and answers a look-up at once.
_FAKE_DISK = {
    "cache.tiers.nvme": {"capacity": "1 PB", "file_time": 0, "read_threads": 1},
    "cache.connector.lower_lookup": "at_once",
}


@dataclass(frozen=True)
class Case:
    """Sizes are in tokens, each with the KV of all attention layers."""

    model: str | Data
    workload: Data
    hbm: int
    host: int = 0
    disk: bool = False  # whether there is one below the host tier. It is never full
    changes: Data = field(default_factory=dict)
    # Whether requests queue for memory, so that the order of admission is a matter of chance.
    saturated: bool = False

    def scenario(self, changes: Data | None = None) -> Scenario:
        data = {"model": self.model, "hardware": "h100-sxm", "workload": self.workload, "warmup": 0}
        data |= {
            "serving": {"kv_capacity_tokens": self.hbm},
            "policies": ["load" if self.host else "hbm"],
        }
        whole = sim.load_scenario(data, self.changes | (changes or {}))
        token_bytes = stored_layout(whole.model, whole.serving).token_bytes
        tiers = {"cache.tiers.dram.capacity": f"{self.host * token_bytes} B"} if self.host else {}
        tiers |= _FAKE_DISK if self.disk else {}
        whole = whole.with_overrides(tiers)
        return whole.only(whole.policies[0])


FULL, SHORT_WINDOW, LONG_WINDOW, RECURRENT = (
    "llama-3.1-8b",
    "gpt-oss-20b",
    "gemma-3-27b",
    "qwen3.5-27b",
)
LATENT = {
    "base": "deepseek-v3",
    "layers": 8,
    "experts": {"layers": 5, "count": 32},
    "weight_dtype": "bf16",
}
# Each kind's model, the conversations a second that keep it busy, and the tokens of HBM that then
# hold its requests.
_KINDS: dict[str, tuple[str | Data, float, int]] = {
    "full": (FULL, 1, 48_000),
    "short window": (SHORT_WINDOW, 2, 32_000),
    "long window": (LONG_WINDOW, 0.3, 32_000),
    "recurrent": (RECURRENT, 0.3, 128_000),
    "latent": (LATENT, 1.5, 48_000),
}
_DEPTHS = ("", ", host", ", disk")

VLLM: dict[str, Case] = {
    "full, chats": Case(FULL, chats(1), 48_000),
    "full, chats, host": Case(FULL, chats(1), 48_000, 128_000),
    "full, chats, disk": Case(FULL, chats(1), 48_000, 64_000, disk=True),
    "full, documents, host": Case(FULL, documents(5), 48_000, 96_000),
    "full, agents, host": Case(FULL, agents(0.7), 48_000, 96_000),
    "full, second use": Case(
        FULL, chats(1), 48_000, 128_000, changes={"cache.tiers.dram.admission": "second_use"}
    ),
    "full, answers stored": Case(
        FULL,
        chats(1),
        48_000,
        128_000,
        changes={"cache.connector": {"base": "vllm", "stores_outputs": True}},
    ),
    "full, chunks of 256": Case(
        FULL,
        chats(1),
        48_000,
        128_000,
        changes={"cache.connector": {"base": "vllm", "chunk_tokens": 256}},
    ),
    "full, batch by prefix": Case(FULL, batch("prefix"), 48_000),
    "full, batch at random": Case(FULL, batch("random"), 48_000),
    "full, overload": Case(FULL, chats(4), 32_000, saturated=True),
    "full, overload, host": Case(FULL, chats(6), 32_000, 256_000, saturated=True),
    "short window, chats": Case(SHORT_WINDOW, chats(2), 48_000),
    "short window, chats, host": Case(SHORT_WINDOW, chats(2), 32_000, 64_000),
    "short window, documents": Case(SHORT_WINDOW, documents(5), 48_000),
    "short window, documents, host": Case(SHORT_WINDOW, documents(5), 32_000, 48_000),
    "short window, chats, disk": Case(SHORT_WINDOW, chats(2), 32_000, 32_000, disk=True),
    "short window, agents, disk": Case(SHORT_WINDOW, agents(1.2), 32_000, 48_000, disk=True),
    "short window, overload": Case(SHORT_WINDOW, chats(6), 24_000, saturated=True),
    "long window, chats": Case(LONG_WINDOW, chats(0.3), 40_000),
    "long window, chats, host": Case(LONG_WINDOW, chats(0.3), 32_000, 64_000),
    "long window, documents, host": Case(LONG_WINDOW, documents(0.7), 32_000, 64_000),
    "recurrent, chats": Case(RECURRENT, chats(0.3), 160_000),
    "recurrent, chats, host": Case(RECURRENT, chats(0.3), 128_000, 256_000),
    "recurrent, documents, host": Case(RECURRENT, documents(1), 80_000, 160_000),
    "recurrent, chats, disk": Case(RECURRENT, chats(0.3), 128_000, 160_000, disk=True),
    "recurrent, overload, host": Case(RECURRENT, chats(0.6), 80_000, 512_000, saturated=True),
    "latent, chats": Case(LATENT, chats(2), 48_000),
    "latent, chats, host": Case(LATENT, chats(2), 48_000, 128_000),
    "latent, documents, disk": Case(LATENT, documents(5), 48_000, 64_000, disk=True),
}

# These products are driven one request at a time, so the requests come too seldom to overlap.
_SELDOM_CHATS = chats(1e-5) | {"think_time": {"dist": "exponential", "mean": 1e6}}
_SELDOM_DOCUMENTS = documents(1e-5)
_ON_SGLANG = {"serving.engine": "sglang"}
SGLANG: dict[str, Case] = {
    "radix cache, chats": Case(FULL, _SELDOM_CHATS, 48_000, changes=_ON_SGLANG),
    "radix cache, documents": Case(FULL, _SELDOM_DOCUMENTS, 48_000, changes=_ON_SGLANG),
    "HiCache, chats": Case(FULL, _SELDOM_CHATS, 48_000, 96_000, changes=_ON_SGLANG),
    "HiCache, documents": Case(FULL, _SELDOM_DOCUMENTS, 48_000, 96_000, changes=_ON_SGLANG),
    "HiCache no larger than HBM": Case(FULL, _SELDOM_CHATS, 48_000, 48_000, changes=_ON_SGLANG),
}
# HBM holds little more than one request, so that nearly every hit is the host tier's.
_ON_LMCACHE = {"cache.connector": "lmcache"}
LMCACHE: dict[str, Case] = {
    "chats": Case(FULL, _SELDOM_CHATS, 13_000, 4_096_000, changes=_ON_LMCACHE),
    "chats, full tier": Case(FULL, _SELDOM_CHATS, 13_000, 128_000, changes=_ON_LMCACHE),
    "documents, full tier": Case(FULL, _SELDOM_DOCUMENTS, 13_000, 128_000, changes=_ON_LMCACHE),
}


def generated(seed: int) -> tuple[str, Case]:
    """Draw a case and its name.

    The seeds go through every kind of model with every depth of tiers.
    """
    random = Random(seed)
    kind, (model, pace, room) = list(_KINDS.items())[seed % len(_KINDS)]
    depth = seed // len(_KINDS) % len(_DEPTHS)
    rate = pace * random.uniform(0.5, 1.2)
    traffic = {"chats": chats(rate), "documents": documents(4 * rate), "agents": agents(rate / 2)}
    name, workload = random.choice(list(traffic.items()))
    hbm = round(room * random.uniform(1, 2), -3)
    host = round(hbm * random.uniform(1.2, 3 if depth == 1 else 1.6), -3) if depth else 0
    changes = {
        "seed": seed,
        "serving.block_size": random.choice([16, 32, 64, 128]),
        "serving.max_num_batched_tokens": random.choice([2048, 4096, 8192]),
        "serving.max_num_seqs": random.choice([32, 1024]),
    }
    return f"seed {seed}: {kind}, {name}{_DEPTHS[depth]}", Case(
        model, workload, int(hbm), int(host), depth == 2, changes
    )


# The seeds below 60 were in view while the simulator was being written.
GENERATED = dict(map(generated, range(60, 90)))
CASES = {"vllm": VLLM | GENERATED, "sglang": SGLANG, "lmcache": LMCACHE}
