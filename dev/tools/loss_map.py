"""Map where loading is slower than recomputing on an idle replica, by store, model and length."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm

import sim
from sim.interfaces.report.plots.style import Plot, finish, new_figure

# Each store's label and tier settings. The bandwidths are assumptions, and stand for the result of
# a storage benchmark.
STORES: dict[str, tuple[str, dict[str, Any]]] = {
    "host": ("host memory", {"medium": "dram"}),
    "pool": (
        "remote memory, 7 GB/s",
        {"medium": "remote", "stored_as": "memory", "read_bandwidth": "7 GB/s"},
    ),
    "drive": ("NVMe drive, 7 GB/s", {"medium": "nvme", "read_bandwidth": "7 GB/s"}),
    "objects": (
        "object store, 2 GB/s",
        {"medium": "remote", "stored_as": "objects", "read_bandwidth": "2 GB/s"},
    ),
    "disk": ("network disk, 2 GB/s", {"medium": "nvme", "read_bandwidth": "2 GB/s"}),
    "shared": ("shared files, 8 GB/s", {"medium": "remote", "read_bandwidth": "8 GB/s"}),
}
# Each model's accelerator and tensor parallelism.
MODELS = {
    "llama-3.1-8b": ("h100-sxm", 1),
    "llama-3.1-70b": ("h100-sxm", 4),
    "qwen3-32b": ("rtx-pro-6000", 1),
    "qwen3.5-27b": ("h100-sxm", 1),
    "gpt-oss-120b": ("h200", 1),
    "deepseek-v3": ("h200", 8),
}
LENGTHS = (1024, 4096, 16_384, 32_768, 65_536, 100_000)
Speedups = dict[str, dict[str, list[float]]]  # by model, store and length


def speedups() -> Speedups:
    """Return the time to recompute a prefix divided by the time to load it."""
    by_model = {}
    for model, (hardware, ranks) in MODELS.items():
        data = {
            "model": {"base": model, "context_tokens": 131_072},
            "hardware": hardware,
            "serving": {"tensor_parallel": ranks},
            "cache": {"tiers": {name: keys for name, (_, keys) in STORES.items()}},
            "workload": {"kind": "shared_prefix", "prefix_tokens": 1, "rate": 1},
        }
        prefixes = sim.breakeven(sim.load_scenario(data), LENGTHS, loaded=False).prefixes
        by_model[model] = {
            store: [prefix["recompute_s"] / prefix["load_s"][store] for prefix in prefixes]
            for store in STORES
        }
    return by_model


def losing_lengths(by_length: list[float]) -> str:
    """Say in words at which prefix lengths loading is slower than recomputing."""
    losing = [tokens for tokens, speedup in zip(LENGTHS, by_length, strict=True) if speedup < 1]
    if not losing:
        return "never"
    if len(losing) == len(LENGTHS):
        return "always"
    return f"up to {max(losing):,}"


def _cell_text(speedup: float) -> str:
    if speedup < 1:
        return f"{speedup:.2f}"
    if speedup < 10:
        return f"{speedup:.1f}"
    return f"{speedup:.0f}"


def loss_plot(by_model: Speedups) -> Plot:
    figure, panels = new_figure(3, 2, height=8.6, sharex=True, sharey=True)
    for axes, (model, by_store) in zip(panels, by_model.items(), strict=True):
        cells = np.array(list(by_store.values()))
        axes.imshow(cells, cmap="RdBu", norm=LogNorm(1 / 30, 30), aspect="auto")
        for (row, column), speedup in np.ndenumerate(cells):
            style: dict[str, Any] = {
                "color": "white" if speedup > 9 else "black",  # high speed-ups have dark cells
                "weight": "bold" if speedup < 1 else None,
            }
            text = _cell_text(speedup)
            axes.text(column, row, text, ha="center", va="center", size=8, **style)
        hardware, ranks = MODELS[model]
        axes.set_title(f"{model}, {ranks} x {hardware}", size=9)
        axes.set_xticks(range(len(LENGTHS)), [f"{tokens // 1000}k" for tokens in LENGTHS], size=8)
        axes.set_yticks(range(len(STORES)), [label for label, _ in STORES.values()], size=8)
        axes.grid(visible=False)
    figure.supxlabel("prefix tokens", size=10)
    return finish(figure, "The speed-up of a lone load over recomputing. Red, below 1, is a loss")
