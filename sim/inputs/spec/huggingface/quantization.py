"""Work out the dtypes of a Hugging Face model's weights and KV from its `quantization_config`.

A checkpoint may quantize its attention, its dense MLPs and its routed experts differently, so each
of these three parts gets its own dtype.
"""

import re
from collections import Counter
from typing import Any, NamedTuple

from sim.errors import BadKey, quoted
from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.huggingface.text_config import TextConfig

# NVIDIA's ModelOpt often leaves config.json unchanged, and describes the quantization in this file.
MODELOPT_FILE = "hf_quant_config.json"

ATTENTION = "attention"
MLP = "mlp"
EXPERTS = "experts"
_PARTS = (ATTENTION, MLP, EXPERTS)

# Routers, norms and vision or audio towers are too small to count.
_MINOR_MODULE = re.compile(
    r"vision|visual|audio|mtp|indexer|conv1d|norm|router|in_proj_b?a?\b|(gate|_gate)\W*$"
)
# The first pattern that matches a module's name decides its part.
_PART_PATTERNS = (
    (MLP, re.compile(r"shared_expert")),
    (EXPERTS, re.compile(r"experts")),
    (ATTENTION, re.compile(r"attn|attention|mixer\W+(in|out|[qkvo])_proj")),
    (MLP, re.compile(r"mlp|feed_forward|mixer\W+(up|down)_proj")),
)
_LAYER_NUMBER = re.compile(r"\.(?P<number>\d+)\.")  # as in model.layers.3.mlp
# Each tool has its own key for the modules that it leaves unquantized.
_SKIP_LIST_KEYS = ("modules_to_not_convert", "ignore", "exclude_modules", "ignored_layers")
# This is an assumption, for a mixed-precision ModelOpt file that does not list its layers.
_USUAL_MIXED_PRECISION = {ATTENTION: "fp8", MLP: "fp8", EXPERTS: "fp4"}

Quantization = dict[str, Any]  # the value of `quantization_config`


class _Target(NamedTuple):
    """A module that the config quantizes. The name may be a pattern for many modules."""

    name: str
    dtype: str


def weight_dtypes(config: TextConfig, *, has_experts: bool) -> dict[str, str]:
    """Return the dtype of the weights of each part: `ATTENTION`, `MLP` and `EXPERTS`."""
    quantization = config.keys.get("quantization_config")
    if not isinstance(quantization, dict) or _quantizes_only_kv(quantization):
        return dict.fromkeys(_PARTS, _unquantized_dtype(config))
    if has_experts and _method(quantization) == "mixed_precision" and not _targets(quantization):
        return dict(_USUAL_MIXED_PRECISION)

    dtypes = _most_common_dtypes(quantization)
    for part in (ATTENTION, MLP):
        if _is_mostly_skipped(quantization, part, config.layers):
            dtypes[part] = "bf16"
    expert_dtype = _dtype_in_name(config.keys.get("expert_dtype"))
    if expert_dtype:
        dtypes[EXPERTS] = expert_dtype
    return dtypes


def declared_kv_dtype(config: TextConfig) -> str | None:
    """Return the dtype that vLLM's `--kv-cache-dtype auto` takes from the checkpoint, if any."""
    quantization = config.keys.get("quantization_config")
    if not isinstance(quantization, dict):
        return None
    for key in ("kv_cache_scheme", "kv_cache_quant_algo"):
        scheme = quantization.get(key)
        if not scheme:
            continue
        if isinstance(scheme, dict):
            dtype = _dtype_of_scheme(scheme)
        else:
            dtype = _dtype_in_name(scheme)
        if dtype is None:
            raise BadKey(key, f"{quoted(scheme)} is not a 4-bit or 8-bit type of KV that is known")
        return dtype
    return None


def general_dtype(quantization: Quantization) -> str:
    """Return one dtype for the whole checkpoint: the narrowest that the config mentions."""
    method = _method(quantization)
    dtype = _dtype_in_name(method)
    if dtype:
        return dtype
    # Sorting settles a tie between dtypes of one width, such as fp8 and int8, by name.
    target_dtypes = sorted(target.dtype for target in _targets(quantization))
    if target_dtypes:
        return min(target_dtypes, key=lambda dtype: DTYPE_BYTES[dtype])
    dtype = _dtype_of_scheme({"num_bits": _stated_bits(quantization)})
    if dtype:
        return dtype
    raise BadKey(
        "quantization_config", f"{quoted(method)} is not a 4-bit or 8-bit scheme that is known"
    )


def _unquantized_dtype(config: TextConfig) -> str:
    if "float16" in (config.keys.get("dtype"), config.keys.get("torch_dtype")):
        return "fp16"
    return "bf16"  # engines serve 32-bit checkpoints at 16 bits too


def _method(quantization: Quantization) -> str:
    """Return the name of the algorithm or the tool in lower case, or "none" if there is none."""
    return str(quantization.get("quant_algo") or quantization.get("quant_method")).lower()


def _quantizes_only_kv(quantization: Quantization) -> bool:
    if _method(quantization) not in ("none", "modelopt", "compressed-tensors"):
        return False
    weight_keys = ("quant_algo", "config_groups", "quantized_layers", "bits")
    return not any(quantization.get(key) for key in weight_keys)


def _most_common_dtypes(quantization: Quantization) -> dict[str, str]:
    """Return, for each part, the dtype that the config gives to most of that part's modules."""
    targets = _targets(quantization)
    counts_by_part: dict[str, Counter[str]] = {}
    for target in targets:
        part = _part_of(target.name)
        if part is not None:
            counts_by_part.setdefault(part, Counter())[target.dtype] += 1

    default_dtype = general_dtype(quantization)
    targets_every_linear_layer = any(target.name.lower() == "linear" for target in targets)
    if counts_by_part and not targets_every_linear_layer:
        # The config names its modules one by one, so a part that it omits is not quantized.
        default_dtype = "bf16"

    dtypes = dict.fromkeys(_PARTS, default_dtype)
    for part, counts in counts_by_part.items():
        dtypes[part] = max(counts, key=lambda dtype: counts[dtype])
    return dtypes


def _part_of(module_name: str) -> str | None:
    if _MINOR_MODULE.search(module_name):
        return None
    for part, pattern in _PART_PATTERNS:
        if pattern.search(module_name):
            return part
    return None


def _targets(quantization: Quantization) -> list[_Target]:
    """Return the modules to which the config gives a 4-bit or 8-bit dtype."""
    targets = []
    # ModelOpt lists modules one by one.
    for name, layer in _objects_under(quantization, "quantized_layers").items():
        dtype = _dtype_in_name(layer.get("quant_algo"))
        if dtype:
            targets.append(_Target(name, dtype))
    # compressed-tensors lists groups of modules that share a scheme.
    for group in _objects_under(quantization, "config_groups").values():
        dtype = _dtype_of_scheme(group.get("weights"))
        names = group.get("targets")
        if not isinstance(names, list):
            names = ["Linear"]
        if dtype:
            targets += [_Target(str(name), dtype) for name in names]
    return targets


def _objects_under(quantization: Quantization, key: str) -> dict[str, dict[str, Any]]:
    entries = quantization.get(key)
    if not isinstance(entries, dict):
        return {}
    return {name: entry for name, entry in entries.items() if isinstance(entry, dict)}


def _is_mostly_skipped(quantization: Quantization, part: str, layers: int) -> bool:
    """Return whether the config leaves `part` unquantized in more than half of the layers."""
    skipped_layers = set()
    for name in _skipped_modules(quantization):
        if _part_of(name) != part:
            continue
        match = _LAYER_NUMBER.search(name)
        if match is None:
            return True  # a name without a layer number applies to every layer
        skipped_layers.add(match["number"])
    return len(skipped_layers) > layers / 2


def _skipped_modules(quantization: Quantization) -> list[str]:
    names = []
    for key in _SKIP_LIST_KEYS:
        if isinstance(quantization.get(key), list):
            names += [str(name) for name in quantization[key]]
    return names


def _dtype_in_name(algorithm: object) -> str | None:
    """Return the dtype in an algorithm's name, such as fp4 for NVFP4 or int4 for W4A16."""
    name = str(algorithm).lower()
    if name.startswith("w4a") and "fp4" not in name:
        return "int4"
    for dtype in ("fp4", "fp8", "int4", "int8"):
        if dtype in name:
            return dtype
    return None


def _dtype_of_scheme(scheme: Any) -> str | None:
    """Return the dtype of a scheme such as `{"num_bits": 8, "type": "float"}`."""
    if not isinstance(scheme, dict) or scheme.get("num_bits") not in (4, 8):
        return None
    prefix = "fp" if scheme.get("type") == "float" else "int"
    return f"{prefix}{int(scheme['num_bits'])}"


def _stated_bits(quantization: Quantization) -> Any:
    """Return the bits of a weight as GPTQ, AWQ or bitsandbytes states them."""
    if quantization.get("bits"):
        return quantization["bits"]
    if quantization.get("load_in_4bit"):
        return 4
    if quantization.get("load_in_8bit"):
        return 8
    return None
