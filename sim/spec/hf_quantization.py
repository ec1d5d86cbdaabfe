"""The type of a Hugging Face model's weights."""

from typing import Any

from sim.errors import BadKey, quoted
from sim.spec.fields import DTYPE_BYTES
from sim.spec.hf_layers import Config

# NVIDIA's ModelOpt often leaves config.json as it was, and describes the quantization in this file beside it.
SIDE_FILE = "hf_quant_config.json"


def weight_dtype(config: Config) -> tuple[str, bool]:
    """The weights' type, and whether attention is kept out of it. Of mixed types, the narrowest has the bulk."""
    quantization = config.keys.get("quantization_config")
    if not isinstance(quantization, dict):
        # Engines serve 32-bit checkpoints at 16 bits.
        return ("fp16" if "float16" in (config.keys.get("dtype"), config.keys.get("torch_dtype")) else "bf16"), False
    skipped = str([quantization.get(key) for key in ("modules_to_not_convert", "ignore", "exclude_modules")])
    alone = any(f"self_attn{end}" in skipped for end in ("'", ".*'", "*'"))
    dtypes = dtypes_of(quantization)
    return dtypes[0], alone or DTYPE_BYTES[dtypes[0]] < DTYPE_BYTES[dtypes[-1]]


def dtypes_of(quantization: dict[str, Any]) -> list[str]:
    """Narrowest first."""
    method = str(quantization.get("quant_algo") or quantization.get("quant_method")).lower()
    algorithms = [str(layer.get("quant_algo")).lower() for layer in _entries(quantization, "quantized_layers")]
    found = (
        {_by_name(method)} - {""}
        or {_by_bits(group.get("weights")) for group in _entries(quantization, "config_groups")} - {""}
        or set(map(_by_name, algorithms)) - {""}
        or {_by_bits({"num_bits": _stated_bits(quantization)})} - {""}
    )
    if not found:
        raise BadKey("quantization_config", f"{quoted(method)} is not a 4-bit or 8-bit scheme that is known")
    return sorted(found, key=lambda dtype: (DTYPE_BYTES[dtype], dtype))


def _entries(quantization: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = quantization.get(key)
    return [entry for entry in entries.values() if isinstance(entry, dict)] if isinstance(entries, dict) else []


def _by_name(algorithm: str) -> str:
    if algorithm.startswith("w4a") and "fp4" not in algorithm:
        return "int4"
    return next((dtype for dtype in ("fp4", "fp8", "int4", "int8") if dtype in algorithm), "")


def _by_bits(weights: Any) -> str:
    bits = weights.get("num_bits") if isinstance(weights, dict) else None
    return f"{'fp' if weights.get('type') == 'float' else 'int'}{int(bits)}" if bits and bits in (4, 8) else ""


def _stated_bits(quantization: dict[str, Any]) -> Any:
    loaded = 4 if quantization.get("load_in_4bit") else 8 if quantization.get("load_in_8bit") else None
    return quantization.get("bits") or loaded
