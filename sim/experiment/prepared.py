"""A scenario's requests and their prefix tree, which runs of the same traffic share."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from sim.cache.tree import NodePath, build_paths
from sim.errors import BadKey
from sim.measure.traffic import Reusable
from sim.physics.kv import KvLayout, stored_layout
from sim.physics.ledger import memory_ledger
from sim.spec.scenario import Scenario
from sim.units import SIZE
from sim.workload.build import build_workload
from sim.workload.request import Workload

T = TypeVar("T")

MAX_PREFILL_STEPS = 10_000_000
_KEPT_REQUESTS = 200_000  # beyond the traffic that was used last


@dataclass(frozen=True)
class PreparedScenario:
    workload: Workload
    layout: KvLayout
    paths: list[NodePath]
    reusable: Reusable


def check_fit(scenario: Scenario, workload: Workload) -> None:
    """Raise `BadKey` where a request does not fit KV memory, or the run would take too many steps."""
    serving = scenario.serving
    ledger = memory_ledger(scenario.model, scenario.hardware, serving)
    longest = max(workload.requests, key=lambda request: request.prompt_tokens + request.output_tokens)
    needed = stored_layout(scenario.model, serving.kv_dtype).bytes(longest.prompt_tokens + longest.output_tokens - 1)
    if needed > ledger.sequence_limit_bytes:
        raise BadKey(
            "workload",
            f"a prompt of {longest.prompt_tokens:,} tokens with {longest.output_tokens:,} of output needs "
            f"{SIZE.short(needed)} of KV memory, and a replica has {SIZE.short(ledger.sequence_limit_bytes)} "
            f"for it ({ledger.capacity_tokens:,} tokens in all); shorten the prompts, "
            "raise serving.tensor_parallel, or use serving.kv_dtype: fp8",
        )
    budget = serving.max_num_batched_tokens
    chunks = sum([request.prompt_tokens for request in workload.requests]) // budget
    if chunks > MAX_PREFILL_STEPS:
        raise BadKey(
            "serving.max_num_batched_tokens",
            f"at {budget:,} the prompts take {chunks:,} steps, past the limit of {MAX_PREFILL_STEPS:,}; raise it",
        )


class Workbench:
    """The traffic that one thread has prepared lately. No two threads share one."""

    def __init__(self) -> None:
        self._recent: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def prepare(self, scenario: Scenario, traffic_key: str) -> PreparedScenario:
        """Scenarios with the same `traffic_key` have the same requests. Raises `BadKey` for one that cannot run."""
        serving = scenario.serving
        memory_ledger(scenario.model, scenario.hardware, serving)  # so that it fails before a long trace is read
        workload = self._kept(traffic_key, lambda: build_workload(scenario.workload, scenario.seed), _size)
        check_fit(scenario, workload)
        layout, block = stored_layout(scenario.model, serving.kv_dtype), serving.block_size

        def index() -> PreparedScenario:
            paths = build_paths(workload.requests, layout, block, serving.checkpoint_tokens)
            return PreparedScenario(workload, layout, paths, Reusable.of(workload, paths, block))

        key = (traffic_key, layout, block, serving.checkpoint_tokens)
        return self._kept(key, index, lambda prepared: _size(prepared.workload))

    def _kept(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        if key not in self._recent:
            while len(self._recent) > 1 and sum(count for _, count in self._recent.values()) > _KEPT_REQUESTS:
                self._recent.popitem(last=False)
            made = make()
            self._recent[key] = (made, size(made))
        self._recent.move_to_end(key)
        value: T = self._recent[key][0]
        return value


def _size(workload: Workload) -> int:
    return len(workload.requests)
