"""Measuring this machine with torch: on a GPU where there is one, and on the CPU otherwise."""

import mmap
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.errors import InputError, missing_extra
from sim.spec.catalog import load_hardware
from sim.units import BANDWIDTH, COMPUTE, DURATION, SIZE

_SETTLE_S = 0.5  # each measurement repeats for this long and keeps its best
_COPY_BYTES = 512 * 2**20  # far past any cache
_DISK_BYTES, _DISK_CHUNK_BYTES = 512 * 2**20, 16 * 2**20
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
    device: str
    measured: dict[str, float | None]
    profile: dict[str, Any]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"device": self.device, **self.measured, "profile": self.profile, "warnings": self.warnings}


def probe(folder: str | Path = ".") -> ProbeResult:
    """Measure the first accelerator, its host link, and the disk that holds `folder`."""
    try:
        import torch
    except ImportError:
        raise missing_extra("probe", "probe") from None
    on_gpu = bool(torch.cuda.is_available())
    measured = _disk(Path(folder)) | _device(torch, on_gpu)
    warnings = [] if on_gpu else ["No GPU was found, so this is the CPU, and its host link is a copy within memory."]
    if not measured.pop("disk_direct"):
        warnings.append("This file system has no direct I/O, so the disk's read rate may be that of the page cache.")
    name = torch.cuda.get_device_name(0) if on_gpu else f"CPU ({platform.machine()}, {torch.get_num_threads()} threads)"
    memory_bytes = torch.cuda.get_device_properties(0).total_memory if on_gpu else _host_bytes()
    count = torch.cuda.device_count() if on_gpu else 1
    return ProbeResult(name, measured, _profile(name, measured, memory_bytes, count, Path(folder)), warnings)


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
    side, dtype = (8192, torch.bfloat16) if on_gpu else (1536, torch.float32)  # most CPUs only emulate 16 bits
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    source = torch.ones(_COPY_BYTES, device=device, dtype=torch.uint8)
    target = torch.ones_like(source)
    host = torch.ones(_COPY_BYTES, dtype=torch.uint8, pin_memory=on_gpu)
    return {
        "flops": 2 * side**3 / _best_s(lambda: matrix @ matrix, wait),
        "memory_bytes_per_s": 2 * _COPY_BYTES / _best_s(lambda: target.copy_(source), wait),  # read and written
        "host_to_device_bytes_per_s": _COPY_BYTES / _best_s(lambda: target.copy_(host, non_blocking=True), wait),
        "device_to_host_bytes_per_s": _COPY_BYTES / _best_s(lambda: host.copy_(source, non_blocking=True), wait),
        "host_link_latency_s": _best_s(lambda: target[:16].copy_(host[:16], non_blocking=True), wait),
    }


def _disk(folder: Path) -> dict[str, Any]:
    chunk = mmap.mmap(-1, _DISK_CHUNK_BYTES)  # page-aligned, as direct I/O needs
    chunk.write(os.urandom(_DISK_CHUNK_BYTES))
    chunks = range(_DISK_BYTES // _DISK_CHUNK_BYTES)
    try:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".kvworth-probe-", buffering=0) as file:
            started = time.perf_counter()
            for _ in chunks:
                file.write(chunk)
            os.fsync(file.fileno())
            write_s = time.perf_counter() - started
            try:
                descriptor, direct = os.open(file.name, os.O_RDONLY | os.O_DIRECT), True
            except (OSError, AttributeError):
                descriptor, direct = os.open(file.name, os.O_RDONLY), False
            with open(descriptor, "rb", buffering=0) as reader:
                started = time.perf_counter()
                for _ in chunks:
                    reader.readinto(chunk)
                read_s = time.perf_counter() - started
    except OSError as error:
        raise InputError(
            f"{folder}: cannot test the disk there ({error.strerror}); name a folder with --disk"
        ) from None
    return {
        "disk_write_bytes_per_s": _DISK_BYTES / write_s,
        "disk_read_bytes_per_s": _DISK_BYTES / read_s,
        "disk_direct": direct,
    }


def _host_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _profile(name: str, measured: dict[str, Any], memory_bytes: int, count: int, folder: Path) -> dict[str, Any]:
    rates = {key: BANDWIDTH.short(value).replace(",", "") for key, value in measured.items() if key.endswith("per_s")}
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
                "source": f"capacity and rates: {_MEASURED}, with one stream; the rest: assumptions",
            },
        }
    ).to_dict()
    # The inherited shares are of a data sheet's peaks. These rates are achieved ones, so the shares are larger.
    performance = profile["performance"]
    for keys, achieved in ((_FLOPS_SHARES, _MATMUL_SHARE), (_BANDWIDTH_SHARES, _COPY_SHARE)):
        performance |= {key: round(min(1.0, performance[key] / achieved), 3) for key in keys}
    return profile
