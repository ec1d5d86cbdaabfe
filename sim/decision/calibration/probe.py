"""Measuring this machine with torch: on a GPU where there is one, and on the CPU otherwise."""

import os
import platform
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.decision.calibration.probe_folder import time_folder
from sim.errors import missing_extra
from sim.inputs.spec.catalog import load_hardware
from sim.units import BANDWIDTH, COMPUTE, DURATION, SIZE

_SETTLE_S = 0.5  # each measurement repeats for this long and keeps its best
_COPY_BYTES = 512 * 2**20  # far past any cache
_NO_DIRECT_IO = (
    "This file system has no direct I/O, so the disk's read rates may be those of the page cache."
)
_MEASURED = "measured by `probe`"
# Assumptions: the share of its peak at which an accelerator runs these two tests.
_MATMUL_SHARE, _COPY_SHARE = 0.7, 0.9
_FLOPS_SHARES = ("linear_flops_share", "attention_flops_share")
_BANDWIDTH_SHARES = (
    "linear_bandwidth_share",
    "attention_bandwidth_share",
    "narrow_attention_bandwidth_share",
)


@dataclass
class ProbeResult:
    device: str | None  # None without torch, which also leaves no profile
    measured: dict[str, float]
    profile: dict[str, Any] | None
    tier: dict[str, str]  # the keys of a tier in the folder
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        ends = {"profile": self.profile, "tier": self.tier, "warnings": self.warnings}
        return {"device": self.device, **self.measured, **ends}


def probe(folder: str | Path = ".") -> ProbeResult:
    """Measure `folder` as a connector would use it, and with torch the first accelerator and its
    host link.
    """
    rates = time_folder(Path(folder))
    measured = {
        "disk_write_bytes_per_s": rates.write_bytes_per_s,
        "disk_read_bytes_per_s": rates.read_bytes_per_s,
        "disk_thread_bytes_per_s": rates.thread_bytes_per_s,
        "disk_file_s": rates.file_s,
    }
    warnings = [] if rates.is_direct else [_NO_DIRECT_IO]
    try:
        import torch
    except ImportError:
        warnings.append(
            f"Only the folder was measured: {missing_extra('probing an accelerator', 'probe')}"
        )
        return ProbeResult(None, measured, None, rates.tier_keys(), warnings)
    on_gpu = bool(torch.cuda.is_available())
    measured |= _device(torch, on_gpu)
    warnings += (
        []
        if on_gpu
        else ["No GPU was found, so this is the CPU, and its host link is a copy within memory."]
    )
    name = (
        torch.cuda.get_device_name(0)
        if on_gpu
        else f"CPU ({platform.machine()}, {torch.get_num_threads()} threads)"
    )
    memory_bytes = torch.cuda.get_device_properties(0).total_memory if on_gpu else _host_bytes()
    count = torch.cuda.device_count() if on_gpu else 1
    profile = _profile(name, measured, memory_bytes, count, Path(folder))
    return ProbeResult(name, measured, profile, rates.tier_keys(), warnings)


def _best_s(work: Callable[[], object], wait: Callable[[], object]) -> float:
    best, deadline, tries = float("inf"), time.perf_counter() + _SETTLE_S, 0
    while tries < 3 or time.perf_counter() < deadline:
        wait()
        started = time.perf_counter()
        work()
        wait()
        best, tries = min(best, time.perf_counter() - started), tries + 1
    return best


def _device(torch: Any, on_gpu: bool) -> dict[str, Any]:
    device, wait = ("cuda", torch.cuda.synchronize) if on_gpu else ("cpu", lambda: None)
    # Most CPUs only emulate 16 bits.
    side, dtype = (8192, torch.bfloat16) if on_gpu else (1536, torch.float32)
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    source = torch.ones(_COPY_BYTES, device=device, dtype=torch.uint8)
    target = torch.ones_like(source)
    host = torch.ones(_COPY_BYTES, dtype=torch.uint8, pin_memory=on_gpu)
    return {
        "flops": 2 * side**3 / _best_s(lambda: matrix @ matrix, wait),
        # Read and written.
        "memory_bytes_per_s": 2 * _COPY_BYTES / _best_s(lambda: target.copy_(source), wait),
        "host_to_device_bytes_per_s": _COPY_BYTES
        / _best_s(lambda: target.copy_(host, non_blocking=True), wait),
        "device_to_host_bytes_per_s": _COPY_BYTES
        / _best_s(lambda: host.copy_(source, non_blocking=True), wait),
        "host_link_latency_s": _best_s(
            lambda: target[:16].copy_(host[:16], non_blocking=True), wait
        ),
    }


def _host_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _profile(
    name: str, measured: dict[str, Any], memory_bytes: int, count: int, folder: Path
) -> dict[str, Any]:
    rates = {
        key: BANDWIDTH.short(value).replace(",", "")
        for key, value in measured.items()
        if key.endswith("per_s")
    }
    profile = load_hardware(
        {
            "name": "probed",
            "description": name,
            "accelerators_per_node": count,
            "flops": {
                "bf16": COMPUTE.short(measured["flops"]).replace(",", ""),
                "source": f"{_MEASURED}: achieved, not peak",
            },
            "hbm": {
                "capacity": SIZE.exact(memory_bytes),
                "bandwidth": rates["memory_bytes_per_s"],
                "source": _MEASURED,
            },
            "pcie": {
                "bandwidth": rates["host_to_device_bytes_per_s"],
                "efficiency": 1,
                "latency": DURATION.short(measured["host_link_latency_s"]),
                "source": _MEASURED,
            },
            "host_memory": {
                "capacity": SIZE.exact(_host_bytes()),
                "source": f"capacity: {_MEASURED}; the rest: assumptions",
            },
            "nvme": {
                "capacity": SIZE.exact(shutil.disk_usage(folder).total),
                "read_bandwidth": rates["disk_read_bytes_per_s"],
                "write_bandwidth": rates["disk_write_bytes_per_s"],
                "source": f"capacity and rates: {_MEASURED}; the rest: assumptions",
            },
        }
    ).to_dict()
    # The inherited shares are of a data sheet's peaks. These rates are achieved ones, so the shares
    # are larger.
    performance = profile["performance"]
    for keys, achieved in ((_FLOPS_SHARES, _MATMUL_SHARE), (_BANDWIDTH_SHARES, _COPY_SHARE)):
        performance |= {key: round(min(1.0, performance[key] / achieved), 3) for key in keys}
    return profile
