"""How long one pass through all layers takes, apart from attention.

It works on NumPy arrays as on floats.
"""

from typing import Any

from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.hardware import Hardware, Performance
from sim.inputs.spec.model import Model
from sim.inputs.spec.serving import Serving
from sim.simulator.physics.collectives import (
    Cost,
    ExpertImbalance,
    all_reduce,
    all_to_all,
    between_stages,
)
from sim.simulator.physics.weights import count_parameters, part_dtypes, weight_bytes

_KNEE = 4.0  # exponent of the smooth maximum: kernels overlap compute and memory only in part


def _smooth_max(a: Any, b: Any) -> Any:
    return (a**_KNEE + b**_KNEE) ** (1 / _KNEE)


def _achieved_flops(hardware: Hardware, dtype: str) -> float:
    flops, performance = hardware.flops, hardware.performance
    narrow = {"fp8": flops.fp8, "int8": flops.int8, "fp4": flops.fp4}.get(dtype)
    if narrow:
        return narrow * performance.narrow_flops_share
    return flops.bf16 * performance.linear_flops_share / (2 if dtype == "fp32" else 1)


def _expert_share(performance: Performance, serving: Serving) -> float:
    """Return the speed of the experts' kernels beside dense ones.

    Each type of weight has its own kernel.
    """
    width = DTYPE_BYTES[serving.weight_dtype]
    if width >= 2:
        return performance.wide_expert_share or 1.0
    share = (performance.fp4_expert_share if width < 1 else None) or performance.narrow_expert_share
    return share * ((serving.traits.current_kernels and performance.current_expert_gain) or 1.0)


class ForwardPass:
    def __init__(self, model: Model, hardware: Hardware, serving: Serving) -> None:
        self._speed = hardware.performance.step_speed
        self._init_weights(model, hardware, serving)
        self._init_overheads(model, hardware, serving)

    def _init_weights(self, model: Model, hardware: Hardware, serving: Serving) -> None:
        ranks, performance = serving.ranks, hardware.performance
        counts, weights = count_parameters(model), weight_bytes(model, serving)
        bandwidth = ranks * hardware.hbm.bytes_per_s * performance.linear_bandwidth_share
        attention_rate, mlp_rate = (
            ranks * _achieved_flops(hardware, dtype) for dtype in part_dtypes(model, serving)
        )
        expert_rate = (
            ranks
            * _achieved_flops(hardware, serving.weight_dtype)
            * _expert_share(performance, serving)
        )
        self._dense_token_s = 2 * (counts.attention / attention_rate + counts.mlp / mlp_rate)
        self._dense_read_s = weights.dense / bandwidth
        self.head_s = weights.head / bandwidth / self._speed
        self._expert_token_s = 2 * counts.experts * counts.expert_share / expert_rate
        self._expert_read_s = weights.experts / bandwidth
        self._expert_missed = 1 - counts.expert_share
        self._expert_spread = performance.expert_spread
        dealt_out = serving.expert_parallel > 1
        self._imbalance = (
            ExpertImbalance(model.experts, serving.expert_parallel)
            if model.experts and dealt_out
            else None
        )

    def _init_overheads(self, model: Model, hardware: Hardware, serving: Serving) -> None:
        performance, groups = hardware.performance, serving.schedulers
        recurrent = model.recurrent.layers if model.recurrent else 0
        sublayers = model.attention_count + model.mlp_count + recurrent
        exchanges, exchange = 0, Cost()
        if model.experts and groups > 1:
            exchanges, exchange = (
                model.expert_layer_count,
                all_to_all(model, model.experts, hardware, serving),
            )
        reduce, stages = (
            all_reduce(model, hardware, serving.ranks // groups),
            between_stages(model, hardware, serving),
        )
        self._fixed_s = (
            sublayers / 2 * performance.layer_s
            + model.expert_layer_count * performance.expert_layer_s
        )
        self._fixed_s += (recurrent + (model.attention_count if model.latent else 0)) * (
            performance.extra_kernels_s or 0
        )
        self._fixed_s += sublayers * reduce.fixed_s + exchanges * exchange.fixed_s + stages.fixed_s
        # Norms and residuals are not split between the ranks of a group: each does them all.
        elementwise_s = (
            sublayers
            * model.hidden_size
            * performance.elementwise_passes
            / hardware.hbm.bytes_per_s
        )
        self._group_token_s = (elementwise_s + sublayers * reduce.token_s) / groups
        self._token_s = exchanges * exchange.token_s + stages.token_s

    def seconds(self, tokens: Any, padded_tokens: Any) -> Any:
        """`padded_tokens` is what the batch would have if every group had as many as the
        busiest.
        """
        return self._predicted_s(tokens, padded_tokens) / self._speed

    def _predicted_s(self, tokens: Any, padded_tokens: Any) -> Any:
        seconds = self._fixed_s + tokens * self._token_s + padded_tokens * self._group_token_s
        seconds = seconds + _smooth_max(padded_tokens * self._dense_token_s, self._dense_read_s)
        if not self._expert_read_s:
            return seconds
        # Routing is skewed, so a batch touches as many experts as a smaller, even one would.
        touched = 1 - self._expert_missed ** (tokens**self._expert_spread)
        if self._imbalance:
            tokens, touched = (
                tokens * self._imbalance.of_tokens(tokens),
                self._imbalance.touched(touched),
            )
        return seconds + _smooth_max(tokens * self._expert_token_s, touched * self._expert_read_s)
