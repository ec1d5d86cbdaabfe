"""Where an accelerator's memory goes, and how much is left for KV."""

from dataclasses import dataclass

from sim.errors import BadKey
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.model import Model
from sim.inputs.spec.parallelism import shape_text
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import Serving
from sim.simulator.physics.kv import KvLayout, kv_copies, stored_layout
from sim.simulator.physics.weights import padding_bytes, weight_bytes
from sim.units import SIZE

# The reserve follows what vLLM's start-up profiling sets aside; docs/accuracy.md checks it.
_SAMPLER_BYTES_PER_LOGIT = 30  # 32-bit logits, probabilities, and a sort with 64-bit indices
_COLLECTIVE_SHARE = 0.025  # of HBM: communication buffers, once a replica has several accelerators
_MAX_TENSOR_PARALLEL = 1024


@dataclass(frozen=True)
class Ledger:
    """The first four figures are one accelerator's; the capacities are a replica's, for one
    copy.
    """

    hbm_bytes: float
    usable_bytes: float
    weight_bytes: float
    reserve_bytes: float
    kv_copies: float
    capacity_bytes: int
    capacity_tokens: int
    sequence_limit_bytes: int  # with data-parallel attention a sequence must fit one rank

    @property
    def kv_bytes(self) -> float:
        return self.usable_bytes - self.weight_bytes - self.reserve_bytes

    def sequences(self, layout: KvLayout, tokens: int) -> int:
        """How many sequences of this length fit at once."""
        pools = round(self.capacity_bytes / self.sequence_limit_bytes)
        return pools * (self.sequence_limit_bytes // layout.bytes(tokens))


def pool_ledgers(scenario: Scenario) -> tuple[Ledger, Ledger]:
    """Return the ledgers of a replica that prefills and of one that decodes."""
    model, hardware, serving = scenario.model, scenario.hardware, scenario.serving
    ledger = memory_ledger(model, hardware, serving)
    return memory_ledger(
        model, hardware, serving.entry, "serving.prefill"
    ) if serving.prefill else ledger, ledger


def memory_ledger(
    model: Model, hardware: Hardware, serving: Serving, at: str = "serving"
) -> Ledger:
    """Raises `BadKey` where the model does not fit."""
    ledger = _draw_up(model, hardware, serving)
    logged = serving.kv_capacity_tokens is not None and ledger.weight_bytes < ledger.usable_bytes
    if logged or ledger.kv_bytes > 0 < ledger.capacity_tokens:
        return ledger
    smallest = smallest_tensor_parallel(model, hardware, serving)
    remedy = (
        f"the smallest tensor_parallel that fits is {smallest}"
        if smallest
        else (
            "no tensor_parallel fits; lower max_num_seqs and max_num_batched_tokens, or raise "
            "memory_utilization"
        )
    )
    raise BadKey(
        f"{at}.tensor_parallel",
        f"{model.name} does not fit on {shape_text(serving)} x {hardware.name}: each has "
        f"{SIZE.short(ledger.usable_bytes)} to use and needs {SIZE.short(ledger.weight_bytes)} for "
        f"weights and {SIZE.short(ledger.reserve_bytes)} for activations; {remedy}",
    )


def smallest_tensor_parallel(model: Model, hardware: Hardware, serving: Serving) -> int | None:
    ranks = 1
    while ranks <= _MAX_TENSOR_PARALLEL:
        trial = serving.model_copy(update={"tensor_parallel": ranks, "kv_capacity_tokens": None})
        if _draw_up(model, hardware, trial).capacity_tokens > 0:
            return ranks
        ranks *= 2
    return None


def _draw_up(model: Model, hardware: Hardware, serving: Serving) -> Ledger:
    ranks, hbm, stage = (
        serving.ranks,
        hardware.hbm.capacity_bytes,
        serving.stage_share(model.layers),
    )
    usable = hbm * serving.memory_utilization
    weights = (weight_bytes(model, serving).total + padding_bytes(model, serving)) * stage / ranks
    reserve = _activation_bytes(model, serving) + (
        hbm * _COLLECTIVE_SHARE if serving.accelerators > 1 else 0
    )
    engine = serving.traits
    if engine.utilization_of == "weights_and_kv":
        reserve = 0
    elif engine.utilization_of == "free":
        free = max(0.0, hbm - weights - reserve)
        usable = hbm - free * (1 - serving.memory_utilization)
    usable = min(usable, hbm - engine.memory_margin_bytes)
    copies = kv_copies(model, serving)
    token_bytes = stored_layout(model, serving).token_bytes
    tokens = serving.kv_capacity_tokens
    if tokens is None:
        blocks = (
            (usable - weights - reserve)
            * ranks
            / stage
            / copies
            // (token_bytes * serving.block_size)
        )
        tokens = max(0, int(blocks)) * serving.block_size
    capacity = tokens * token_bytes
    limit = capacity // serving.attention_groups
    return Ledger(hbm, usable, weights, reserve, copies, capacity, tokens, limit)


def _activation_bytes(model: Model, serving: Serving) -> float:
    experts = model.experts
    inner = (
        experts.active * experts.intermediate_size + experts.shared_size
        if experts
        else model.intermediate_size
    )
    values_per_token = 3 * inner * serving.schedulers / serving.ranks + 4 * model.hidden_size
    sampler = serving.max_num_seqs * model.vocab_size * _SAMPLER_BYTES_PER_LOGIT
    return 2 * values_per_token * serving.max_num_batched_tokens + sampler
