"""The types of a Hugging Face model's weights, part by part, and of its KV."""

import re
from collections import Counter
from typing import Any

from sim.errors import BadKey, quoted
from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.huggingface.layers import Config

# NVIDIA's ModelOpt often leaves config.json as it was, and describes the quantization in this file
# beside it.
SIDE_FILE = "hf_quant_config.json"

ATTENTION, MLP, EXPERTS = "attention", "mlp", "experts"
# What a module's name, or a pattern for several, says it is. Routers and towers are too small to
# count.
_PARTS = (
    (
        None,
        re.compile(
            r"vision|visual|audio|mtp|indexer|conv1d|norm|router|in_proj_b?a?\b|(gate|_gate)\W*$"
        ),
    ),
    (MLP, re.compile(r"shared_expert")),
    (EXPERTS, re.compile(r"experts")),
    (ATTENTION, re.compile(r"attn|attention|mixer\W+(in|out|[qkvo])_proj")),
    (MLP, re.compile(r"mlp|feed_forward|mixer\W+(up|down)_proj")),
)
_SKIPPED_KEYS = ("modules_to_not_convert", "ignore", "exclude_modules", "ignored_layers")
# An assumption, for a ModelOpt file that has lost its list of layers.
_USUAL_MIX = {ATTENTION: "fp8", MLP: "fp8", EXPERTS: "fp4"}


def part_dtypes(config: Config, *, has_experts: bool) -> dict[str, str]:
    """Return the type that most of each part's modules have."""
    # Engines serve 32-bit checkpoints at 16 bits.
    plain = (
        "fp16"
        if "float16" in (config.keys.get("dtype"), config.keys.get("torch_dtype"))
        else "bf16"
    )
    quantization = config.keys.get("quantization_config")
    if not isinstance(quantization, dict) or quantizes_only_kv(quantization):
        return dict.fromkeys(_USUAL_MIX, plain)
    named = _named_dtypes(quantization)
    if not named and has_experts and _method(quantization) == "mixed_precision":
        return dict(_USUAL_MIX)
    usual = general_dtype(quantization)
    votes: dict[str | None, Counter[str]] = {part: Counter() for part in (*_USUAL_MIX, None)}
    for name, dtype in named:
        votes[_part(name)][dtype] += 1
    listed = any(votes[part] for part in _USUAL_MIX) and "linear" not in {
        name.lower() for name, _ in named
    }
    dtypes = {
        part: votes[part].most_common(1)[0][0] if votes[part] else "bf16" if listed else usual
        for part in _USUAL_MIX
    }
    for part in (ATTENTION, MLP):
        if _mostly_skipped(quantization, part, config.layers):
            dtypes[part] = "bf16"
    if "expert_dtype" in config.keys:
        dtypes[EXPERTS] = _by_name(str(config.keys["expert_dtype"]).lower()) or dtypes[EXPERTS]
    return dtypes


def declared_kv_dtype(config: Config) -> str | None:
    """Return the type that vLLM's `--kv-cache-dtype auto` takes from the checkpoint."""
    quantization = config.keys.get("quantization_config")
    if not isinstance(quantization, dict):
        return None
    for key in ("kv_cache_scheme", "kv_cache_quant_algo"):
        if scheme := quantization.get(key):
            if not (
                dtype := _by_bits(scheme)
                if isinstance(scheme, dict)
                else _by_name(str(scheme).lower())
            ):
                raise BadKey(
                    key, f"{quoted(scheme)} is not a 4-bit or 8-bit type of KV that is known"
                )
            return dtype
    return None


def quantizes_only_kv(quantization: dict[str, Any]) -> bool:
    keys = ("quant_algo", "config_groups", "quantized_layers", "bits")
    kv_tool = _method(quantization) in ("none", "modelopt", "compressed-tensors")
    return kv_tool and not any(quantization.get(key) for key in keys)


def general_dtype(quantization: dict[str, Any]) -> str:
    """Return the narrowest type that the scheme uses."""
    found = (
        {_by_name(_method(quantization))} - {""}
        or {dtype for _, dtype in _named_dtypes(quantization)}
        or {_by_bits({"num_bits": _stated_bits(quantization)})} - {""}
    )
    if not found:
        raise BadKey(
            "quantization_config",
            f"{quoted(_method(quantization))} is not a 4-bit or 8-bit scheme that is known",
        )
    return min(found, key=lambda dtype: (DTYPE_BYTES[dtype], dtype))


def _method(quantization: dict[str, Any]) -> str:
    return str(quantization.get("quant_algo") or quantization.get("quant_method")).lower()


def _part(name: str) -> str | None:
    return next((part for part, pattern in _PARTS if pattern.search(name)), None)


def _named_dtypes(quantization: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the modules, or the patterns for modules, that the scheme gives a type."""
    named = [
        (name, _by_name(str(layer.get("quant_algo")).lower()))
        for name, layer in _entries(quantization, "quantized_layers")
    ]
    for _, group in _entries(quantization, "config_groups"):
        targets = group["targets"] if isinstance(group.get("targets"), list) else ["Linear"]
        named += [(str(target), _by_bits(group.get("weights"))) for target in targets]
    return [(name, dtype) for name, dtype in named if dtype]


def _mostly_skipped(quantization: dict[str, Any], part: str, layers: int) -> bool:
    """Return whether a part is left unquantized by a pattern for all layers, or by name in over
    half of them.
    """
    names = [
        str(name)
        for key in _SKIPPED_KEYS
        if isinstance(quantization.get(key), list)
        for name in quantization[key]
    ]
    numbers = [re.search(r"\.(\d+)\.", name) for name in names if _part(name) == part]
    return None in numbers or len({number[1] for number in numbers if number}) > layers / 2


def _entries(quantization: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any]]]:
    entries = quantization.get(key)
    return (
        [(name, entry) for name, entry in entries.items() if isinstance(entry, dict)]
        if isinstance(entries, dict)
        else []
    )


def _by_name(algorithm: str) -> str:
    if algorithm.startswith("w4a") and "fp4" not in algorithm:
        return "int4"
    return next((dtype for dtype in ("fp4", "fp8", "int4", "int8") if dtype in algorithm), "")


def _by_bits(weights: Any) -> str:
    bits = weights.get("num_bits") if isinstance(weights, dict) else None
    return (
        f"{'fp' if weights.get('type') == 'float' else 'int'}{int(bits)}"
        if bits and bits in (4, 8)
        else ""
    )


def _stated_bits(quantization: dict[str, Any]) -> Any:
    loaded = (
        4 if quantization.get("load_in_4bit") else 8 if quantization.get("load_in_8bit") else None
    )
    return quantization.get("bits") or loaded
