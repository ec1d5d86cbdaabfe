"""How large a model's KV cache is, and how much of it fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.errors import BadKey, InputError
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.model import Model
from sim.inputs.spec.parallelism import Parallelism
from sim.inputs.spec.serving import DEFAULT_ENGINE, Serving, check_split, with_serving_defaults
from sim.simulator.physics.attention import kv_parts
from sim.simulator.physics.kv import KvLayout, stored_layout
from sim.simulator.physics.ledger import memory_ledger, smallest_tensor_parallel
from sim.simulator.physics.weights import count_parameters, weight_bytes

TEXT_BYTES_PER_TOKEN = 4  # an estimate, for English


@dataclass
class SizeResult:
    models: list[dict[str, Any]]
    layouts: list[KvLayout]

    def to_dict(self) -> dict[str, Any]:
        return {"models": self.models}


def size(
    *models: catalog.Reference,
    tokens: int,
    hardware: catalog.Reference | None = None,
    **serving: Any,
) -> SizeResult:
    """The KV of `tokens` tokens for each model.

    Further keywords are those of a scenario's `serving`.

    With `hardware` it adds the memory ledger, by default at the smallest tensor parallelism that
    fits.
    """
    if not 1 <= tokens <= MAX_TOKENS:
        raise InputError(f"tokens: must be from 1 to {MAX_TOKENS:,}, found {tokens}")
    profile = None if hardware is None else catalog.load_hardware(hardware)
    result = SizeResult([], [])
    for reference in models:
        model = catalog.load_model(reference)
        settings = _serving(
            model, profile, {key: value for key, value in serving.items() if value is not None}
        )
        layout, counts = stored_layout(model, settings), count_parameters(model)
        entry = {
            "name": model.name,
            "tokens": tokens,
            "kv_bytes": layout.bytes(tokens),
            "kv_bytes_per_token": layout.growth_bytes,
            "times_text": layout.bytes(tokens) / (tokens * TEXT_BYTES_PER_TOKEN),
            "formula": _formula(model, settings, tokens),
            "parameters": counts.total,
            "active_parameters": counts.active,
            "weight_bytes": weight_bytes(
                model, settings.model_copy(update=Parallelism.model_validate({}).shape())
            ).total,
            "kv_dtype": settings.kv_dtype,
            "kv_capacity_tokens": None,
        }
        result.models.append(
            entry | (_fit(model, profile, settings, layout, tokens) if profile else {})
        )
        result.layouts.append(layout)
    return result


def _serving(model: Model, hardware: Hardware | None, given: Mapping[str, Any]) -> Serving:
    if not hardware:  # the question is about the model itself, whose keys no engine has narrowed
        given = {"engine": {"base": DEFAULT_ENGINE, "narrow_index_keys": False}, **given}
    document = Document(dict(given), "size", Path())
    serving = document.validate(Serving, with_serving_defaults(document, model, hardware))
    try:
        check_split(model, serving)
    except BadKey as error:
        raise InputError(f"{error.path[-1]}: {error}") from None
    if hardware and "tensor_parallel" not in given:
        return serving.model_copy(
            update={"tensor_parallel": smallest_tensor_parallel(model, hardware, serving) or 1}
        )
    return serving


def _fit(
    model: Model, hardware: Hardware, serving: Serving, layout: KvLayout, tokens: int
) -> dict[str, Any]:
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
            "accelerators": serving.accelerators,
            "memory_utilization": serving.memory_utilization,
            "hbm_bytes": ledger.hbm_bytes,
            "usable_bytes": ledger.usable_bytes,
            "weight_bytes": ledger.weight_bytes,
            "reserve_bytes": ledger.reserve_bytes,
            "kv_bytes": ledger.kv_bytes,
            "kv_copies": ledger.kv_copies,
        },
    }


def _formula(model: Model, serving: Serving, tokens: int) -> list[str]:
    lines = []
    for part in kv_parts(model, serving):
        each = f" / {part.tokens_per_entry} tokens an entry" if part.tokens_per_entry > 1 else ""
        kept = f"{tokens:,} tokens"
        if window := part.kept_tokens:
            kept = f"{min(tokens, window):,} tokens (window {window:,})"
        entry = f"{part.storing_layers} {part.name} x {part.formula}{each}"
        lines.append(f"{entry} = {part.stored_token_bytes:,.0f} B a token, x {kept}")
    if serving.speculative and serving.speculative.draft_layers:
        lines.append(
            f"{serving.speculative.draft_layers} draft layers, each with the KV of the mean layer"
        )
    if model.recurrent:
        lines.append(
            f"{model.recurrent.layers} recurrent layers x {model.recurrent.state_bytes:,.0f} B of "
            "state"
        )
    return lines
