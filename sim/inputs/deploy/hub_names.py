"""Catalog models by their names on the Hugging Face hub, and accelerators by the names that drivers
give them.
"""

import re

from sim.inputs.files.records import field_name

HUB_NAMES = {
    "deepseek-v3": "deepseek-ai/DeepSeek-V3",
    "deepseek-v3.2": "deepseek-ai/DeepSeek-V3.2",
    "deepseek-v4-flash": "deepseek-ai/DeepSeek-V4-Flash",
    "gemma-2-27b": "google/gemma-2-27b-it",
    "gemma-3-27b": "google/gemma-3-27b-it",
    "gemma-4-26b-a4b": "google/gemma-4-26B-A4B-it",
    "gemma-4-31b": "google/gemma-4-31B-it",
    "glm-4.5-air": "zai-org/GLM-4.5-Air",
    "glm-5": "zai-org/GLM-5",
    "glm-5.2": "zai-org/GLM-5.2",
    "gpt-oss-120b": "openai/gpt-oss-120b",
    "gpt-oss-20b": "openai/gpt-oss-20b",
    "kimi-k2.5": "moonshotai/Kimi-K2.5",
    "kimi-k3": "moonshotai/Kimi-K3",
    "llama-2-70b": "meta-llama/Llama-2-70b-hf",
    "llama-2-7b": "meta-llama/Llama-2-7b-hf",
    "llama-3-70b": "meta-llama/Meta-Llama-3-70B-Instruct",
    "llama-3.1-405b": "meta-llama/Llama-3.1-405B-Instruct",
    "llama-3.1-70b": "meta-llama/Llama-3.1-70B-Instruct",
    "llama-3.1-8b": "meta-llama/Llama-3.1-8B-Instruct",
    "llama-3.3-70b": "meta-llama/Llama-3.3-70B-Instruct",
    "minimax-m2.5": "MiniMaxAI/MiniMax-M2.5",
    "minimax-m3": "MiniMaxAI/MiniMax-M3",
    "mistral-7b": "mistralai/Mistral-7B-v0.1",
    "mixtral-8x7b": "mistralai/Mixtral-8x7B-Instruct-v0.1",
    "qwen3-14b": "Qwen/Qwen3-14B",
    "qwen3-235b-a22b": "Qwen/Qwen3-235B-A22B",
    "qwen3-30b-a3b": "Qwen/Qwen3-30B-A3B",
    "qwen3-32b": "Qwen/Qwen3-32B",
    "qwen3-8b": "Qwen/Qwen3-8B",
    "qwen3-coder-480b-a35b": "Qwen/Qwen3-Coder-480B-A35B-Instruct",
    "qwen3.5-27b": "Qwen/Qwen3.5-27B",
    "qwen3.5-9b": "Qwen/Qwen3.5-9B",
    "qwen3.5-397b-a17b": "Qwen/Qwen3.5-397B-A17B",
}
# Other models of the same shape. None marks one that only looks like a catalog model.
_RELATIVES = {
    "deepseek-v3.1": "deepseek-v3",
    "deepseek-r1": "deepseek-v3",
    "deepseek-r1-distill": None,
    "deepseek-r1-distill-llama-70b": "llama-3.3-70b",
    "deepseek-r1-distill-llama-8b": "llama-3.1-8b",
    "deepseek-r1-0528-qwen3-8b": "qwen3-8b",
    "llama-3-8b": "llama-3.1-8b",
    "mistral-7b-v0.2": None,
    "mistral-7b-v0.3": None,
    "mistral-7b-instruct-v0.2": None,
    "mistral-7b-instruct-v0.3": None,
}
_WEIGHT_MARKS = (
    ("fp4", r"fp4"),
    ("int4", r"awq|gptq(?!.int8)|int4|w4a\d"),
    ("fp8", r"fp8"),
    ("int8", r"int8|w8a\d"),
)
_ACCELERATORS = {
    **{
        name: name
        for name in (
            "gb300",
            "gb200",
            "gh200",
            "b300",
            "b200",
            "h200",
            "l40s",
            "a40",
            "mi300x",
            "mi325x",
            "mi355x",
        )
    },
    "h100.pcie": "h100-pcie",
    "h100": "h100-sxm",
    r"a100\S*.40gb": "a100-40gb",
    "a100": "a100-80gb",
    "rtx.?4090": "rtx-4090",
    "rtx.?5090": "rtx-5090",
    "rtx.?pro.?6000": "rtx-pro-6000",
    "tpu.?v?7x?": "tpu-v7",
    "tpu.v6e": "tpu-v6e",
    "tpu.v5p": "tpu-v5p",
    "tpu.v5(e|.lite)": "tpu-v5e",
}


def catalog_model(name: str) -> str | None:
    """Return the catalog model whose name, or a relative's, is the longest within `name`."""
    known: dict[str, str | None] = {model: model for model in HUB_NAMES} | _RELATIVES
    within = [
        each
        for each in known
        if field_name(each) in field_name(name[-300:]) and not _is_later(name, each)
    ]
    return known[max(within, key=len)] if within else None


def _is_later(name: str, model: str) -> bool:
    """Return whether `name` goes on with a point release, as GLM-5.3 does after glm-5. That may
    have another shape.
    """
    return re.search(rf"{re.escape(model)}\.\d", name[-300:].lower().replace("_", "-")) is not None


def weight_dtype_in(name: str) -> str | None:
    """Return the type that the name of a checkpoint, or of a quantization method, stands for."""
    return next((dtype for dtype, mark in _WEIGHT_MARKS if re.search(mark, name.lower())), None)


def hardware_in(text: str) -> str | None:
    lowered = text.lower()
    return next(
        (
            name
            for mark, name in _ACCELERATORS.items()
            if re.search(rf"(?<![a-z\d]){mark}(?![a-z\d])", lowered)
        ),
        None,
    )
