"""Why a running deployment is slow, what would mend it, and why its metrics may leave it without a
verdict.
"""

import re

from sim.decision.sizing.diagnosis import Diagnosis, Remedy
from sim.interfaces.wording.words import capitalized, set_flags
from sim.simulator.metrics.types import Metrics
from sim.units import BANDWIDTH, DURATION

_PLACES = {"dram": "host memory", "nvme": "the disk", "remote": "the remote store"}
# Docs/accuracy.md has the faults that 0.24 mended.
_FAULTY_CONNECTOR = re.compile(r"0\.(\d|1\d|2[0-3])\b")


def comparison_text(diagnosis: Diagnosis) -> list[str]:
    observed, simulated = diagnosis.observed, diagnosis.simulated
    hits = "unknown" if observed.hit_rate is None else f"{observed.hit_rate:.1%}"
    ttft = "unknown" if observed.ttft_s is None else DURATION.short(observed.ttft_s)
    return [
        f"Hit rate: {hits} observed, {simulated['hit_rate']:.1%} simulated.",
        f"Mean TTFT: {ttft} observed, {ttft_text(simulated)} simulated.",
        *filter(None, [cause_text(diagnosis)]),
        *(mismatch_text(diagnosis) if diagnosis.withholds_verdict else ()),
    ]


def cause_text(diagnosis: Diagnosis) -> str | None:
    if (slow := diagnosis.slow_tier) is None:
        return None
    observed = diagnosis.observed
    text = (
        f"{capitalized(_PLACES[slow.name])} is the cause: a load from it runs at "
        f"{BANDWIDTH.short(slow.bytes_per_s)}"
    )
    if slow.bytes_per_s < slow.breakeven_bytes_per_s:
        text += f", and below {BANDWIDTH.short(slow.breakeven_bytes_per_s)} recomputing is faster"
    if observed.load_s and observed.ttft_s:
        text += (
            f". Loads take {DURATION.short(observed.load_s)} of a TTFT of "
            f"{DURATION.short(observed.ttft_s)}"
        )
    return f"{text}."


def mismatch_text(diagnosis: Diagnosis) -> list[str]:
    """Say what differs, and what to measure."""
    observed, simulated = diagnosis.observed, diagnosis.simulated
    if not diagnosis.hits_agree:
        gap = (
            f"{observed.hit_rate:.0%} of prompt tokens hit, and {simulated['hit_rate']:.0%} in the "
            "simulation"
        )
    else:
        assert observed.ttft_s
        gap = (
            f"mean TTFT is {DURATION.short(observed.ttft_s)}, and {ttft_text(simulated)} in the "
            f"simulation, which should be within {diagnosis.ttft_error:.0%}"
        )
    return [
        f"No verdict, since the simulation does not match the metrics: {gap}.",
        _what_to_measure(diagnosis),
    ]


def _what_to_measure(diagnosis: Diagnosis) -> str:
    observed, split_s = diagnosis.observed, diagnosis.simulated["ttft_split_s"]
    if _FAULTY_CONNECTOR.match(observed.vllm_version or ""):
        return (
            f"Upgrade vLLM from {observed.vllm_version} to 0.24 or later, and save the metrics "
            "again: earlier releases have faults in offloading that are not simulated."
        )
    gap_s = abs((observed.ttft_s or 0) - diagnosis.simulated["ttft_s"]["mean"])
    waits_otherwise = (
        observed.queue_s is not None and abs(observed.queue_s - split_s["queue"]) > gap_s / 2
    )
    if not diagnosis.hits_agree or waits_otherwise or diagnosis.simulated["overloaded"]:
        return (
            "Metrics show neither bursts nor the pattern of reuse, so put a request log in the "
            "place of `workload`."
        )
    if observed.tier_hit_rate and not observed.load_bytes_per_s:
        return (
            "The metrics do not time the loads, so measure those (`probe`, then `calibrate`), or "
            "import their series."
        )
    return (
        "Check `hardware`, use a request log as `workload`, and measure step times (`vllm bench "
        "serve`, `calibrate`)."
    )


def ttft_text(metrics: Metrics) -> str:
    return "unbounded" if metrics["overloaded"] else DURATION.short(metrics["ttft_s"]["mean"])


def remedy_name(remedy: Remedy) -> str:
    value = next(iter(remedy.change.values()))
    return {
        "no tier": "no tier",
        "faster store": f"a store that reads at {value}",
        "another connector": f"the connector `{value}`",
        "larger tier": f"{value} of host memory",
    }[remedy.kind]


def remedy_flags(remedy: Remedy) -> str:
    return set_flags(remedy.change)


def mending_text(diagnosis: Diagnosis) -> str | None:
    mending = [remedy for remedy in diagnosis.remedies if diagnosis.mends(remedy)]
    is_hurt = any(remedy.kind == "no tier" for remedy in mending)
    if not (diagnosis.slow_tier or is_hurt) or not diagnosis.remedies:
        return None
    if not mending:
        return "No change to the tiers that was tried makes it faster."
    best = mending[0]
    start = "" if diagnosis.slow_tier else "The tiers make it slower. "
    return (
        f"{start}As simulated, {remedy_name(best)} mends it best, with a mean TTFT of "
        f"{ttft_text(best.metrics)}."
    )
