"""How long one engine step takes. docs/model.md has the equations.

The arithmetic works on NumPy arrays as on floats, which lets `calibrate` time whole runs at once.
"""

from typing import Any

from sim.physics.kv import kv_copies, layer_token_bytes, read_layout
from sim.physics.weights import count_parameters, dense_dtype, weight_bytes
from sim.spec.fields import DTYPE_BYTES
from sim.spec.hardware import Hardware, Performance
from sim.spec.model import Model
from sim.spec.serving import Serving

_KNEE = 4.0  # exponent of the smooth maximum: kernels overlap compute and memory only in part
_GRAPH_TOKENS = 512  # vLLM replays a captured graph up to this batch; beyond it the CPU launches each kernel


def _smooth_max(a: Any, b: Any) -> Any:
    return (a**_KNEE + b**_KNEE) ** (1 / _KNEE)


def _achieved_flops(hardware: Hardware, dtype: str) -> float:
    flops, performance = hardware.flops, hardware.performance
    narrow = {"fp8": flops.fp8, "int8": flops.int8, "fp4": flops.fp4}.get(dtype)
    if narrow:
        return narrow * performance.narrow_flops_share
    return flops.bf16 * performance.linear_flops_share / (2 if dtype == "fp32" else 1)


def _expert_share(performance: Performance, serving: Serving) -> float:
    """Return the speed of the experts' kernels beside dense ones. Each type of weight has its own kernel."""
    width = DTYPE_BYTES[serving.weight_dtype]
    if width >= 2:
        return performance.wide_expert_share or 1.0
    share = (performance.fp4_expert_share if width < 1 else None) or performance.narrow_expert_share
    return share * ((serving.engine and performance.current_expert_gain) or 1.0)


class StepModel:
    def __init__(self, model: Model, hardware: Hardware, serving: Serving) -> None:
        self.reads = read_layout(model, serving.kv_dtype)
        self.layers = model.layers
        self._budget = serving.max_num_batched_tokens
        self._attention_ranks = serving.tensor_parallel if serving.data_parallel_attention else 1
        self._by_tokens: dict[int, float] = {}
        performance = hardware.performance
        # Current engines prepare the next step on the CPU while this one runs, which hides that work.
        self._sequence_s = 0.0 if serving.engine else performance.sequence_s
        self._launch_s = model.layers * performance.launch_s
        self._request_s, self.tokenize_s = performance.request_s, performance.tokenize_s
        self._init_linear(model, hardware, serving)
        self._init_attention(model, hardware, serving)
        self._init_overheads(model, hardware, serving)

    def _init_linear(self, model: Model, hardware: Hardware, serving: Serving) -> None:
        ranks, performance = serving.tensor_parallel, hardware.performance
        counts, weights = count_parameters(model), weight_bytes(model, serving)
        bandwidth = ranks * hardware.hbm.bytes_per_s * performance.linear_bandwidth_share
        dense_rate = ranks * _achieved_flops(hardware, dense_dtype(model, serving))
        expert_rate = ranks * _achieved_flops(hardware, serving.weight_dtype) * _expert_share(performance, serving)
        self._dense_token_s = 2 * (counts.attention + counts.mlp) / dense_rate
        self._dense_read_s = weights.dense / bandwidth
        self._expert_token_s = 2 * counts.experts * counts.expert_share / expert_rate
        self._expert_read_s = weights.experts / bandwidth
        self._expert_missed = 1 - counts.expert_share
        self._expert_spread = performance.expert_spread

    def _init_attention(self, model: Model, hardware: Hardware, serving: Serving) -> None:
        ranks, performance, latent = serving.tensor_parallel, hardware.performance, model.latent
        rate = ranks * hardware.flops.bf16 * performance.attention_flops_share
        narrow = DTYPE_BYTES[serving.kv_dtype] < 2
        share = performance.narrow_attention_bandwidth_share if narrow else performance.attention_bandwidth_share
        bandwidth = ranks * hardware.hbm.bytes_per_s * share
        prefill_width = latent.nope_dim + latent.rope_dim + latent.value_dim if latent else 2 * model.head_dim
        decode_width = 2 * latent.kv_rank + latent.rope_dim if latent else prefill_width
        self._pair_flops = 2 * model.attention_heads * prefill_width
        self._full_layers, self._window_layers = model.full_count, model.window_count
        self._flop_s = 1 / rate
        flops_per_byte = 2 * model.attention_heads * decode_width / layer_token_bytes(model, serving.kv_dtype)
        self.kv_byte_s = max(kv_copies(model, serving) / bandwidth, flops_per_byte / rate)

    def _init_overheads(self, model: Model, hardware: Hardware, serving: Serving) -> None:
        ranks, performance = serving.tensor_parallel, hardware.performance
        sublayers = model.attention_count + model.mlp_count + (model.recurrent.layers if model.recurrent else 0)
        hidden_bytes = 2 * model.hidden_size
        self._fixed_s = sublayers / 2 * performance.layer_s + model.expert_layer_count * performance.expert_layer_s
        # Norms and residuals are not split between ranks: each does them all.
        self._token_s = sublayers / 2 * hidden_bytes * performance.elementwise_passes / hardware.hbm.bytes_per_s
        if ranks > 1:
            link = hardware.interconnect.bytes_per_s if hardware.interconnect else hardware.pcie.bytes_per_s
            if ranks > hardware.domain:
                link = min(link, hardware.network.bytes_per_s * hardware.domain)
            in_switch = hardware.interconnect and hardware.interconnect.reduces_in_switch and ranks <= hardware.domain
            sent_bytes = hidden_bytes * (1 if in_switch else 2 * (ranks - 1) / ranks)
            self._fixed_s += sublayers * performance.allreduce_s * (ranks - 1).bit_length()
            self._token_s += sublayers * sent_bytes / (link * performance.allreduce_bandwidth_share)

    def request_s(self, prompt_tokens: Any) -> Any:
        """Time outside the engine: HTTP, tokenizing, and passing between processes."""
        return self._request_s + self.tokenize_s * prompt_tokens

    def attention_flops(self, start: int, end: int) -> int:
        """Of prefilling positions `start` to `end`, each attending to all before it."""
        pairs = self._full_layers * (end * (end + 1) - start * (start + 1)) // 2
        if self._window_layers:
            window = self.reads.window_tokens
            low, high = min(start, window), min(end, window)
            filling = (high * (high + 1) - low * (low + 1)) // 2
            pairs += self._window_layers * (filling + (end - start - (high - low)) * window)
        return pairs * self._pair_flops

    def _tokens_s(self, tokens: Any) -> Any:
        seconds = self._fixed_s + tokens * self._token_s
        seconds = seconds + _smooth_max(tokens * self._dense_token_s, self._dense_read_s)
        if self._expert_read_s:
            # Routing is skewed, so a batch touches as many experts as a smaller, even one would.
            touched = 1 - self._expert_missed ** (tokens**self._expert_spread)
            seconds = seconds + _smooth_max(tokens * self._expert_token_s, touched * self._expert_read_s)
        return seconds

    def decode_s(self, sequences: int, kv_bytes: int) -> float:
        """One step that only decodes. It is `seconds` with no prefill, for the engine's most frequent question."""
        if self._attention_ranks > 1 or (seconds := self._by_tokens.get(sequences)) is None:
            return float(self.seconds(sequences, sequences, 0, 0, kv_bytes))
        return seconds + sequences * self._sequence_s + kv_bytes * self.kv_byte_s

    def _imbalance(self, sequences: Any) -> Any:
        """Data-parallel attention leaves ranks idle when there are fewer sequences than ranks."""
        ranks = self._attention_ranks
        return 1 + (sequences < ranks) * (ranks / sequences - 1)

    def seconds(self, tokens: Any, sequences: Any, prefills: Any, flops: Any, kv_bytes: Any) -> Any:
        """One step. `prefills` of the `sequences` are prefill chunks, whose attention takes `flops`."""
        if type(tokens) is not int:
            seconds = self._tokens_s(tokens)
        elif (seconds := self._by_tokens.get(tokens)) is None:
            seconds = self._by_tokens[tokens] = self._tokens_s(tokens)
        if self._attention_ranks > 1:
            flops = flops * self._imbalance(prefills + (prefills == 0))
            kv_bytes = kv_bytes * self._imbalance(sequences)
        seconds = seconds + sequences * self._sequence_s + flops * self._flop_s + kv_bytes * self.kv_byte_s
        if type(prefills) is int and not prefills:
            return seconds
        # Launching runs ahead of the accelerator, so it costs only what it takes longer.
        late_s = self._launch_s - seconds
        if type(late_s) is float and late_s <= 0:
            return seconds
        return seconds + late_s * ((late_s > 0) & (tokens > _GRAPH_TOKENS) & (prefills > 0))

    def decode_slope_s(self, sequences: Any, growth_bytes: Any) -> Any:
        """How much longer each decode step is than the last."""
        slope = growth_bytes * self.kv_byte_s
        return slope * self._imbalance(sequences) if self._attention_ranks > 1 else slope

    def prefill_s(self, start: int, end: int) -> float:
        """Of a lone request, chunk by chunk."""
        seconds = 0.0
        while start < end:
            stop = min(end, start + self._budget)
            seconds += self.seconds(stop - start, 1, 1, self.attention_flops(start, stop), self.reads.bytes(start))
            start = stop
        return seconds
