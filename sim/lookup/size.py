"""How large a model's KV cache is, and how much of it fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.errors import BadKey, InputError
from sim.physics.kv import KvLayout, layer_token_bytes, stored_layout
from sim.physics.ledger import memory_ledger, smallest_tensor_parallel
from sim.physics.weights import count_parameters, weight_bytes
from sim.spec import catalog
from sim.spec.document import Document
from sim.spec.fields import DTYPE_BYTES, MAX_TOKENS
from sim.spec.hardware import Hardware
from sim.spec.model import Model
from sim.spec.serving import Serving, with_serving_defaults

TEXT_BYTES_PER_TOKEN = 4  # an estimate, for English


@dataclass
class SizeResult:
    models: list[dict[str, Any]]
    layouts: list[KvLayout]

    def to_dict(self) -> dict[str, Any]:
        return {"models": self.models}


def size(
    *models: catalog.Reference, tokens: int, hardware: catalog.Reference | None = None, **serving: Any
) -> SizeResult:
    """The KV of `tokens` tokens for each model. Further keywords are those of a scenario's `serving`.

    With `hardware` it adds the memory ledger, by default at the smallest tensor parallelism that fits.
    """
    if not 1 <= tokens <= MAX_TOKENS:
        raise InputError(f"tokens: must be from 1 to {MAX_TOKENS:,}, found {tokens}")
    profile = None if hardware is None else catalog.load_hardware(hardware)
    result = SizeResult([], [])
    for reference in models:
        model = catalog.load_model(reference)
        settings = _serving(model, profile, {key: value for key, value in serving.items() if value is not None})
        layout, counts = stored_layout(model, settings.kv_dtype), count_parameters(model)
        entry = {
            "name": model.name,
            "tokens": tokens,
            "kv_bytes": layout.bytes(tokens),
            "kv_bytes_per_token": layout.growth_bytes,
            "times_text": layout.bytes(tokens) / (tokens * TEXT_BYTES_PER_TOKEN),
            "formula": _formula(model, settings.kv_dtype, layout, tokens),
            "parameters": counts.total,
            "active_parameters": counts.active,
            "weight_bytes": weight_bytes(model, settings.model_copy(update={"data_parallel_attention": False})).total,
            "kv_capacity_tokens": None,
        }
        result.models.append(entry | (_fit(model, profile, settings, layout, tokens) if profile else {}))
        result.layouts.append(layout)
    return result


def _serving(model: Model, hardware: Hardware | None, given: Mapping[str, Any]) -> Serving:
    data = with_serving_defaults(given, model, hardware)
    serving = Document(data, "size", Path()).validate(Serving, data)
    if hardware and "tensor_parallel" not in given:
        return serving.model_copy(update={"tensor_parallel": smallest_tensor_parallel(model, hardware, serving) or 1})
    return serving


def _fit(model: Model, hardware: Hardware, serving: Serving, layout: KvLayout, tokens: int) -> dict[str, Any]:
    try:
        ledger = memory_ledger(model, hardware, serving)
    except BadKey as error:
        raise InputError(str(error)) from None
    return {
        "kv_capacity_tokens": ledger.capacity_tokens,
        "conversations": ledger.sequences(layout, tokens),
        "ledger": {
            "hardware": hardware.name,
            "tensor_parallel": serving.tensor_parallel,
            "memory_utilization": serving.memory_utilization,
            "hbm_bytes": ledger.hbm_bytes,
            "usable_bytes": ledger.usable_bytes,
            "weight_bytes": ledger.weight_bytes,
            "reserve_bytes": ledger.reserve_bytes,
            "kv_bytes": ledger.kv_bytes,
            "kv_copies": ledger.kv_copies,
        },
    }


def _formula(model: Model, kv_dtype: str, layout: KvLayout, tokens: int) -> list[str]:
    width = f"{DTYPE_BYTES[kv_dtype]:g} B"
    if latent := model.latent:
        values = f"({latent.kv_rank} latent + {latent.rope_dim} rope) x {width}"
    else:
        values = f"2 x {model.kv_heads} KV heads x {model.head_dim} x {width}"
    per_layer = layer_token_bytes(model, kv_dtype)
    lines = []
    if growth := layout.growth_bytes:
        lines.append(f"{growth // per_layer} layers x {values} = {growth:,} B a token, x {tokens:,} tokens")
    if windowed := layout.window_token_bytes:
        kept = f"{min(tokens, layout.window_tokens):,} tokens (window {layout.window_tokens:,})"
        lines.append(f"{windowed // per_layer} windowed layers x {values} = {windowed:,} B a token, x {kept}")
    if model.recurrent:
        lines.append(f"{model.recurrent.layers} recurrent layers x {model.recurrent.state_bytes:,.0f} B of state")
    return lines
