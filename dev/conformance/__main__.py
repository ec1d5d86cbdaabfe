"""Drives the real products through every case, records what they did, and compares: `make
conformance`.
"""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import version
from multiprocessing import get_context

from dev.conformance import commands, parsers, records, table
from dev.conformance.cases import CASES

_DRIVERS = {"vllm": "vllm_driver.run", "sglang": "sglang_cache", "lmcache": "lmcache_chunks"}
# The products stay quiet, and reach for no network.
_ENVIRONMENT = {
    "VLLM_LOGGING_LEVEL": "ERROR",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "LMCACHE_LOG_LEVEL": "ERROR",
    "LMCACHE_TRACK_USAGE": "false",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "PYTHONWARNINGS": "ignore",
}
_MOST_PROCESSES = 8  # each takes over a gigabyte


def record(product: str, name: str) -> records.Record:
    scenario = CASES[product][name].scenario(records.constants(product, name))
    served = import_module(f"dev.conformance.{_DRIVERS[product]}").serve(scenario)
    print(f"{product}: {name}", flush=True)
    return records.Record.of(scenario, served)


def main() -> None:
    os.environ.update(_ENVIRONMENT)
    for product, cases in CASES.items():
        # Each product gets new processes, since each has other parts of its surroundings faked.
        with ProcessPoolExecutor(
            min(os.cpu_count() or 1, _MOST_PROCESSES), get_context("spawn")
        ) as pool:
            jobs = {
                name: pool.submit(import_module("dev.conformance.__main__").record, product, name)
                for name in cases
            }
            records.write(
                product, version(product), {name: job.result() for name, job in jobs.items()}
            )
    refused = []
    with ProcessPoolExecutor(
        min(os.cpu_count() or 1, len(CASES)), get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        list(pool.map(parsers.write_options, CASES))
        for found in pool.map(commands.refused, ("vllm", "sglang")):
            refused += found
    subprocess.run([sys.executable, "-m", "dev.conformance.vllm_driver.session"], check=True)
    print(*(f"refused: {text}" for text in refused), sep="\n")
    raise SystemExit(table.main() > 0 or bool(refused))


if __name__ == "__main__":
    main()
