"""Where loading loses to recomputing on an idle replica, by store, model and prefix length."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm

import sim
from sim.interfaces.report.plots.style import Plot, canvas, finish

# The rates are assumptions, of the kind that a storage test gives.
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
    found = {}
    for model, (hardware, ranks) in MODELS.items():
        data = {
            "model": {"base": model, "context_tokens": 131_072},
            "hardware": hardware,
            "serving": {"tensor_parallel": ranks},
            "cache": {"tiers": {name: keys for name, (_, keys) in STORES.items()}},
            "workload": {"kind": "shared_prefix", "prefix_tokens": 1, "rate": 1},
        }
        prefixes = sim.breakeven(sim.load_scenario(data), LENGTHS, loaded=False).prefixes
        found[model] = {
            store: [each["recompute_s"] / each["load_s"][store] for each in prefixes]
            for store in STORES
        }
    return found


def losing_lengths(by_length: list[float]) -> str:
    losing = [tokens for tokens, speedup in zip(LENGTHS, by_length, strict=True) if speedup < 1]
    return (
        "never"
        if not losing
        else "always"
        if len(losing) == len(LENGTHS)
        else f"up to {max(losing):,}"
    )


def loss_plot(found: Speedups) -> Plot:
    figure, panels = canvas(3, 2, height=8.6, sharex=True, sharey=True)
    for axes, (model, by_store) in zip(panels, found.items(), strict=True):
        cells = np.array(list(by_store.values()))
        axes.imshow(cells, cmap="RdBu", norm=LogNorm(1 / 30, 30), aspect="auto")
        for (row, column), speedup in np.ndenumerate(cells):
            style: dict[str, Any] = {
                "color": "white" if speedup > 9 else "black",
                "weight": "bold" if speedup < 1 else None,
            }
            text = (
                f"{speedup:.2f}"
                if speedup < 1
                else f"{speedup:.1f}"
                if speedup < 10
                else f"{speedup:.0f}"
            )
            axes.text(column, row, text, ha="center", va="center", size=8, **style)
        hardware, ranks = MODELS[model]
        axes.set_title(f"{model}, {ranks} x {hardware}", size=9)
        axes.set_xticks(range(len(LENGTHS)), [f"{tokens // 1000}k" for tokens in LENGTHS], size=8)
        axes.set_yticks(range(len(STORES)), [label for label, _ in STORES.values()], size=8)
        axes.grid(visible=False)
    figure.supxlabel("prefix tokens", size=10)
    return finish(figure, "The speed-up of a lone load over recomputing. Red, below 1, is a loss")
