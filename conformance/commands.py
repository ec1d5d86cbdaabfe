"""Gives exported commands to the products' own parsers, and vLLM's to its checks of a configuration too."""

import argparse
import shlex
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import sim
from sim.spec.scenario import Scenario

_SHAPES: list[tuple[str, dict[str, Any]]] = [
    ("llama-3.1-8b", {}),
    ("llama-3.1-8b", {"kv_capacity_tokens": 40_000, "kv_dtype": "fp16"}),
    ("llama-3.1-70b", {"tensor_parallel": 2, "pipeline_parallel": 2, "weight_dtype": "fp8", "kv_dtype": "fp8"}),
    ("qwen3.5-27b", {"checkpoint_tokens": 2048, "memory_utilization": 0.85}),
]
_GROUPS = ("deepseek-v3", {"tensor_parallel": 8, "expert_parallel": 8, "data_parallel_attention": True})
_HOST = {"capacity": "64 GB"}
_TIERS: list[dict[str, Any]] = [
    {"dram": _HOST},
    {"dram": _HOST | {"admission": "second_use"}, "nvme": {"capacity": "2 TB"}},
    {"dram": _HOST, "remote": {"capacity": "20 TB"}},
]
# `lmcache_server` does not import with the pinned releases, as `export` says.
_CONNECTORS = {"vllm": ("vllm", "vllm_simple", "mooncake", "lmcache"), "sglang": ("hicache",)}


def _scenarios(engine: str) -> Iterator[Scenario]:
    shapes = [*_SHAPES, _GROUPS] if engine == "sglang" else _SHAPES  # vLLM's stand-in checkpoint has no experts
    for (model, serving), connector, tiers in product(shapes, _CONNECTORS[engine], _TIERS):
        data = {"model": model, "hardware": "h200", "serving": {"engine": engine, **serving}, "policies": ["load"]}
        workload = {"kind": "shared_prefix", "prefix_tokens": 1000, "rate": 1}
        yield sim.load_scenario(data | {"cache": {"connector": connector, "tiers": tiers}, "workload": workload})


def _check_vllm(scenario: Scenario) -> None:
    from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory

    from conformance.vllm_driver.engine import engine_config

    with tempfile.TemporaryDirectory() as folder:
        transfer = engine_config(scenario, 8192, Path(folder)).kv_transfer_config
    KVConnectorFactory.get_connector_class(transfer)


def _check_sglang(scenario: Scenario) -> None:
    from sglang.srt.server_args import ServerArgs

    words = shlex.split(sim.export(scenario).command, comments=True)
    parser = argparse.ArgumentParser(allow_abbrev=False)
    ServerArgs.add_cli_args(parser)
    parser.parse_args(words[words.index("sglang.launch_server") + 1 :])


def refused(engine: str) -> list[str]:
    """Return the commands that an engine refuses. Call it in a new process."""
    from conformance import gpu_stubs

    if engine == "vllm":
        import conformance.vllm_driver.engine  # noqa: F401  it sets the platform before anything asks for it
    gpu_stubs.install()
    found = []
    for scenario in _scenarios(engine):
        try:
            (_check_vllm if engine == "vllm" else _check_sglang)(scenario)
        except (Exception, SystemExit) as error:
            found.append(f"{sim.export(scenario).command}\n  {error!r}")
    return found
