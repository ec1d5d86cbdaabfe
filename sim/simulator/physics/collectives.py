"""What the accelerators of a replica send each other in one pass through the model."""

from statistics import NormalDist
from typing import Any, NamedTuple

from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.model import Experts, Model
from sim.inputs.spec.serving import Serving

# An assumption: the standard deviation of an expert's lasting share of the tokens, over the mean
# share.
_EXPERT_SKEW = 0.3


class Cost(NamedTuple):
    fixed_s: float = 0.0
    token_s: float = 0.0


def _inner_link(hardware: Hardware) -> float:
    return hardware.interconnect.bytes_per_s if hardware.interconnect else hardware.pcie.bytes_per_s


def all_reduce(model: Model, hardware: Hardware, ranks: int) -> Cost:
    """Return the cost of summing the hidden state over `ranks` once."""
    if ranks == 1:
        return Cost()
    link, performance = _inner_link(hardware), hardware.performance
    if ranks > hardware.domain:
        link = min(link, hardware.network.bytes_per_s * hardware.domain)
    in_switch = (
        hardware.interconnect
        and hardware.interconnect.reduces_in_switch
        and ranks <= hardware.domain
    )
    sent_bytes = 2 * model.hidden_size * (1 if in_switch else 2 * (ranks - 1) / ranks)
    return Cost(
        performance.allreduce_s * (ranks - 1).bit_length(),
        sent_bytes / (link * performance.allreduce_bandwidth_share),
    )


def all_to_all(model: Model, experts: Experts, hardware: Hardware, serving: Serving) -> Cost:
    """Return the cost of one layer's dispatch and combine.

    A token goes once to each rank that has one of its experts, in 8 bits if they are quantized, and
    returns in 16.
    """
    ranks, performance = serving.ranks, hardware.performance
    targets = serving.expert_parallel * (1 - (1 - 1 / serving.expert_parallel) ** experts.active)
    width = 2 + (1 if DTYPE_BYTES[serving.weight_dtype] < 2 else 2)
    rank_bytes = (
        targets * (experts.input_size or model.hidden_size) * width / serving.expert_parallel
    )
    near = min(ranks, hardware.domain)
    byte_s = (
        max((near - 1) / _inner_link(hardware), (ranks - near) / hardware.network.bytes_per_s)
        / ranks
    )
    fixed_s = 2 * (performance.all_to_all_s or performance.allreduce_s) * (ranks - 1).bit_length()
    fixed_s += hardware.network.latency_s if ranks > near else 0
    return Cost(fixed_s, rank_bytes * byte_s / performance.allreduce_bandwidth_share)


def between_stages(model: Model, hardware: Hardware, serving: Serving) -> Cost:
    """Return the cost of passing the hidden state down a pipeline.

    Each rank sends its own part of it.
    """
    fixed_s = token_s = 0.0
    for stage in range(1, serving.pipeline_parallel):
        far = (
            stage - 1
        ) * serving.ranks // hardware.domain != stage * serving.ranks // hardware.domain
        link = hardware.network.bytes_per_s if far else _inner_link(hardware)
        fixed_s += hardware.network.latency_s if far else hardware.performance.allreduce_s
        token_s += 2 * model.hidden_size / (serving.ranks * link)
    return Cost(fixed_s, token_s)


class ExpertImbalance:
    """A layer waits for its busiest rank.

    These are that rank's loads over the mean, by the normal approximation.
    """

    def __init__(self, experts: Experts, ranks: int) -> None:
        self._ranks, self._active, self._each = ranks, experts.active, experts.count / ranks
        # Of the largest, after Blom.
        self._deviations = NormalDist().inv_cdf((ranks - 0.375) / (ranks + 0.25))

    def of_tokens(self, tokens: Any) -> Any:
        variance = (self._ranks - 1) / (tokens * self._active) + _EXPERT_SKEW**2 / self._each
        return 1 + self._deviations * variance**0.5

    def touched(self, share: Any) -> Any:
        """Return the share of its experts that the busiest rank reads, where the mean is
        `share`.
        """
        most = share + self._deviations * (share * (1 - share) / self._each) ** 0.5
        return most - (most > 1) * (most - 1)
