"""Timing a folder as a connector uses it: one file for each chunk, read past the page cache by a
few threads.
"""

import mmap
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from sim.errors import InputError
from sim.units import BANDWIDTH, DURATION

_SMALL_BYTES, _SMALL_FILES = 2**18, 256
_LARGE_BYTES, _LARGE_FILES = 14 * 2**20, 32  # 512 MiB in all
_THREADS = 16  # as vLLM has


@dataclass(frozen=True)
class FolderRates:
    read_bytes_per_s: float  # of all threads together
    write_bytes_per_s: float
    thread_bytes_per_s: float
    file_s: float
    is_direct: bool  # False where the file system cannot bypass the page cache

    def tier_keys(self) -> dict[str, str]:
        rates = {
            "read_bandwidth": self.read_bytes_per_s,
            "write_bandwidth": self.write_bytes_per_s,
            "thread_bandwidth": self.thread_bytes_per_s,
        }
        keys = {key: BANDWIDTH.short(rate).replace(",", "") for key, rate in rates.items()}
        return keys | {"file_time": DURATION.short(self.file_s)}


def time_folder(folder: Path) -> FolderRates:
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".kvworth-probe-") as name:
            return _time_files(Path(name))
    except OSError as error:
        problem = f"cannot test the disk there ({error.strerror}); name a folder with --disk"
        raise InputError(f"{folder}: {problem}") from None


def _time_files(folder: Path) -> FolderRates:
    small = [folder / f"small-{number}" for number in range(_SMALL_FILES)]
    large = [folder / f"large-{number}" for number in range(_LARGE_FILES)]
    content = os.urandom(_LARGE_BYTES)
    _in_threads(lambda paths: _write(paths, content[:_SMALL_BYTES]), small)
    write_s = _in_threads(lambda paths: _write(paths, content), large)
    flags = _direct_flag(small[0])
    small_s, large_s = fmean(_read(small, flags)), fmean(_read(large, flags))
    read_s = _in_threads(lambda paths: _read(paths, flags), large)
    byte_s, file_s = line_through(small_s, large_s)
    total_bytes = _LARGE_BYTES * _LARGE_FILES
    return FolderRates(
        max(total_bytes / read_s, 1 / byte_s),
        total_bytes / write_s,
        1 / byte_s,
        file_s,
        bool(flags),
    )


def line_through(small_s: float, large_s: float) -> tuple[float, float]:
    """Return the time for each byte and for each file, from the times of a small and of a large
    file.
    """
    byte_s = (large_s - small_s) / (_LARGE_BYTES - _SMALL_BYTES)
    file_s = small_s - byte_s * _SMALL_BYTES
    return (byte_s, file_s) if byte_s > 0 and file_s > 0 else (large_s / _LARGE_BYTES, 0.0)


def _in_threads(work: Callable[[Sequence[Path]], object], paths: Sequence[Path]) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(work, [paths[first::_THREADS] for first in range(_THREADS)]))
    return time.perf_counter() - started


def _write(paths: Sequence[Path], content: bytes) -> None:
    for path in paths:
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def _direct_flag(path: Path) -> int:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECT))
    except (OSError, AttributeError):
        return 0
    return os.O_DIRECT


def _read(paths: Sequence[Path], flags: int) -> list[float]:
    """Return the time of each file, from opening to closing."""
    times_s = []
    with mmap.mmap(-1, _LARGE_BYTES) as buffer:  # page-aligned, as direct I/O needs
        for path in paths:
            started = time.perf_counter()
            with open(os.open(path, os.O_RDONLY | flags), "rb", buffering=0) as file:
                file.readinto(buffer)
            times_s.append(time.perf_counter() - started)
    return times_s
