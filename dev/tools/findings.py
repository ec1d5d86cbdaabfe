"""The figures and plots of docs/findings.md. Each function answers one claim."""

from collections.abc import Callable
from typing import Any

import sim
from dev.tools.architectures import ties, ties_plot
from dev.tools.loss_map import losing_lengths, loss_plot, speedups
from dev.tools.ways_out import bills_plot, fleets, remedies
from sim.interfaces.commands.sweep.result import SweepResult
from sim.interfaces.report.plots.curves import breakeven_plot, size_plot
from sim.interfaces.report.plots.style import Plot
from sim.interfaces.report.plots.sweep import sweep_plots
from sim.interfaces.report.view import dollars, number, rate, seconds, share, size

Figures = dict[str, str]
Finding = tuple[Figures, dict[str, Callable[[], Plot]]]


def _run(name: str, overrides: dict[str, Any] | None = None) -> dict[str, Any]:
    return sim.run(
        sim.load_scenario(name, overrides), capacity=False, stress=False, jobs=1
    ).policies


def _sweep(name: str) -> tuple[dict[Any, dict[str, Any]], dict[str, Callable[[], Plot]]]:
    """Each point's policies by its first value, and the plot."""
    result: SweepResult = sim.sweep(sim.load_scenario(name), jobs=1)
    points = {next(iter(point["values"].values())): point["policies"] for point in result.points}
    return points, {name: lambda: sweep_plots(result)["sweep.png"]}


def _idle(name: str, tokens: int, overrides: dict[str, Any] | None = None) -> dict[str, Any]:
    return sim.breakeven(sim.load_scenario(name, overrides), [tokens], loaded=False).prefixes[0]


def _ttft(figures: dict[str, Any]) -> str:
    return "unbounded" if figures["overloaded"] else seconds(figures["ttft_s"]["mean"])


def _ttfts(prefix: str, policies: dict[str, Any], *names: str) -> Figures:
    return {f"{prefix}{name}": _ttft(policies[name]) for name in names}


def book() -> Finding:
    sizes = sim.size("llama-3.1-70b", "deepseek-v3", tokens=120_000)
    idle = _idle("book", 120_000)
    tokenize_s = sim.load_scenario("book").hardware.performance.tokenize_s * 120_000
    return {
        "kv": size(sizes.models[0]["kv_bytes"]),
        "times": number(sizes.models[0]["times_text"]),
        "latent_times": number(sizes.models[1]["times_text"]),
        "recompute": seconds(idle["recompute_s"]),
        "text_saving": share(tokenize_s / idle["recompute_s"]),
        "load": seconds(idle["load_s"]["dram"]),
    }, {"book": lambda: size_plot(sizes)}


def heads() -> Finding:
    ties = {
        n: _idle("kv_heads", 6000, {"model.kv_heads": n})["breakeven_bytes_per_s"] for n in (8, 64)
    }
    small = _idle("pcie_jam", 6000)["breakeven_bytes_per_s"]
    return {"gqa": rate(ties[8]), "mha": rate(ties[64]), "small_mha": rate(small)}, {
        "kv_heads": lambda: _sweep("kv_heads")[1]["kv_heads"]()
    }


def prefetch() -> Finding:
    points, plots = _sweep("prefetch")
    figures = _ttfts("", points["3 GB/s"], "hbm", "load", "prefetch", "lookahead")
    return figures | _ttfts("fast_", points["30 GB/s"], "load") | _ttfts(
        "slow_", points["1 GB/s"], "lookahead"
    ), plots


def accelerators() -> Finding:
    points, plots = _sweep("gpu_or_tpu")
    figures: Figures = {}
    for name, policies in points.items():
        figures |= _ttfts(f"{name}_", policies, "hbm", "load")
        figures[f"{name}_tie"] = rate(
            _idle("gpu_or_tpu", 6000, {"hardware": name})["breakeven_bytes_per_s"]
        )
    return figures, plots


def length() -> Finding:
    result = sim.breakeven(sim.load_scenario("prompt_length"), [1024, 131072], loaded=False)
    figures = {name: number(tier["breakeven_tokens"]) for name, tier in result.tiers.items()}
    figures |= {
        f"tie_{prefix['tokens']}": rate(prefix["breakeven_bytes_per_s"])
        for prefix in result.prefixes
    }
    return figures, {"prompt_length": lambda: breakeven_plot(result)}


def lru() -> Finding:
    points, plots = _sweep("hbm_lru")
    figures = {
        f"random_{count}": share(points[count]["hbm"]["hit_rate"]) for count in (50, 100, 300)
    }
    for order, count in (("zipf", 300), ("cyclic", 100)):
        hbm = _run(
            "hbm_lru", {"workload.order": order, "workload.prefixes": count, "policies": ["hbm"]}
        )["hbm"]
        figures[order] = share(hbm["hit_rate"])
    return figures, plots


def batch() -> Finding:
    points, plots = _sweep("batch")
    figures = {
        f"saving_{n}": share(1 - points[n]["hbm"]["usd"] / points[n]["recompute"]["usd"])
        for n in (100, 4000)
    }
    return figures | {
        name: seconds(policy["makespan_s"]) for name, policy in points[4000].items()
    }, plots


def memory() -> Finding:
    slow, slow_plot = _sweep("slow_write_memory")
    banks, bank_plot = _sweep("bank_switching")
    figures = _ttfts("", slow["500 MB/s"], "hbm", "load", "lookahead") | _ttfts(
        "slowest_", slow["20 MB/s"], "load"
    )
    figures |= _ttfts("bank_", banks["500 ms"], "load", "lookahead") | _ttfts(
        "slow_bank_", banks["3 s"], "lookahead"
    )
    return figures, slow_plot | bank_plot


def jam() -> Finding:
    points, plots = _sweep("pcie_jam")
    hardware = sim.load_scenario("pcie_jam").hardware
    figures = {
        "hbm_read": size(1e9 * hardware.hbm.bytes_per_s / hardware.pcie.achieved_bytes_per_s)
    }
    return figures | _ttfts("own_", points[1], "hbm", "load") | _ttfts(
        "shared_", points[8], "load", "adaptive"
    ), plots


def chat() -> Finding:
    points, plots = _sweep("chat")
    sizes = sim.size("llama-3.1-70b", tokens=5000, hardware="h100-sxm", tensor_parallel=4).models[0]
    figures = {
        "in_hbm": number(sizes["conversations"]),
        "in_host": number(1e12 // sizes["kv_bytes"]),
    }
    figures |= {
        f"hits_{think.split()[0]}": share(points[think]["hbm"]["hit_rate"])
        for think in ("10 s", "600 s")
    }
    figures |= _ttfts("", points["600 s"], "recompute", "hbm", "load")
    figures["tier"] = dollars(points["600 s"]["load"]["tiers"]["dram"]["usd_per_hour"])
    for label, think in (("quick", "2 min"), ("slow", "2 h")):
        bills = sim.price(sim.load_scenario("chat", {"workload.think_time.mean": think})).figures[
            "providers"
        ]
        figures |= {f"{label}_{name}": share(bill["saving"]) for name, bill in bills.items()}
    return figures, plots


def residual() -> Finding:
    points, plots = _sweep("compression")
    raw = _run("compression", {"cache.tiers.remote.compression": None, "policies": ["load"]})[
        "load"
    ]
    figures = {
        "raw": _ttft(raw),
        **_ttfts("", points[2], "exact", "lossy"),
        **_ttfts("whole_", points[1], "exact"),
    }
    return figures | {"lossy_share": share(points[2]["lossy"]["lossy_share"])}, plots


def products() -> Finding:
    points, plots = _sweep("products")
    figures: Figures = {}
    for count, policies in points.items():
        gains = {
            name: each["requests_per_s"] / policies["hbm"]["requests_per_s"] - 1
            for name, each in policies.items()
        }
        figures |= {
            f"{name}_{count}": f"{gain:+.0%}".replace("-0%", "+0%") for name, gain in gains.items()
        }
        figures |= {
            f"{name}_share_{count}": share(gain / (gains["ideal"] or 1))
            for name, gain in gains.items()
        }
    return figures, plots


def architectures() -> Finding:
    found, figures = ties(), {}
    for (kind, hardware), prefix in found.items():
        figures[f"{kind}_kv"] = size(prefix["kv_bytes"])
        figures[f"{kind}_{hardware}"] = (
            f"{rate(prefix['breakeven_bytes_per_s'])}, {dollars(prefix['usd_per_gb_month'])}"
        )
    return figures, {"architectures": lambda: ties_plot(found)}


def losses() -> Finding:
    found = speedups()
    figures = {
        f"{model}_{store}": losing_lengths(each)
        for model in found
        for store, each in found[model].items()
    }
    return figures, {"losses": lambda: loss_plot(found)}


def growth() -> Finding:
    sizes = sim.size("llama-2-7b", "llama-3.1-8b", "mistral-7b", "gemma-3-27b", tokens=32768)
    figures = {model["name"]: size(model["kv_bytes"]) for model in sizes.models}
    return figures, {"kv_growth": lambda: size_plot(sizes)}


def ways() -> Finding:
    found, figures = remedies(), {}
    for name, option in found.items():
        figures |= {
            f"{name}_replicas": str(option.candidate.replicas.decode),
            name: dollars(option.usd_per_month),
        }
    labels = [
        "round robin",
        "Dynamo's router",
        "8-bit KV",
        "the router and 8-bit KV",
        "the node's own memory",
    ]
    title = "On whole nodes, a change saves money only if it empties one"
    return figures, {"ways_out": lambda: bills_plot(found, labels, title)}


def day() -> Finding:
    found, figures = {prefixes: fleets(prefixes) for prefixes in (30, 60)}, {}
    for prefixes, options in found.items():
        for name, option in options.items():
            replicas = option.outcome.metrics["replicas_mean"]
            figures[f"{name}_{prefixes}"] = f"{replicas:.1f}, {dollars(option.usd_per_month)}"
    labels = [
        "fixed, no tier",
        "fixed, a shared store",
        "autoscaled, no tier",
        "autoscaled, a shared store",
    ]
    title = "A shared store that a fixed fleet does not need pays once the fleet scales"
    return figures, {"autoscaling": lambda: bills_plot(found[30], labels, title)}


FINDINGS = {
    finding.__name__: finding
    for finding in (
        book,
        heads,
        prefetch,
        accelerators,
        length,
        lru,
        batch,
        memory,
        jam,
        chat,
        residual,
        growth,
        products,
        architectures,
        losses,
        ways,
        day,
    )
}
