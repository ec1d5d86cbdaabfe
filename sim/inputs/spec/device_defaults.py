"""Fill in the `serving` settings that an engine chooses by itself for a given accelerator."""

from typing import Any

from pydantic import ValidationError

from sim.inputs.spec.engine import DeviceDefaults, EngineSpec
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.parallelism import Parallelism, parallelism_keys

_TOKEN_BUDGET = "max_num_batched_tokens"
# An engine's rules give the defaults of these keys directly.
_DIRECT_KEYS = {"max_num_seqs", _TOKEN_BUDGET, "block_size", "checkpoint_tokens"}


def with_device_defaults(
    given: dict[str, Any], engine: EngineSpec, hardware: Hardware
) -> dict[str, Any]:
    """Return the `given` keys of `serving`, plus the engine's defaults on `hardware`."""
    rule = engine.defaults_on(hardware)
    serving = rule.model_dump(include=_DIRECT_KEYS, exclude_none=True) | given

    utilization = _default_utilization(rule, given, hardware)
    if utilization:
        serving.setdefault("memory_utilization", utilization)

    # An engine may state its default budget for a whole replica, while a scenario's budget is for
    # each scheduler, which is a group of the replica's ranks that forms its own batches.
    total_budget = rule.max_num_batched_tokens
    if engine.splits_token_budget and total_budget and _TOKEN_BUDGET not in given:
        serving[_TOKEN_BUDGET] = _budget_per_scheduler(total_budget, given)
        prefill_pool = given.get("prefill")
        if isinstance(prefill_pool, dict):
            pool_budget = _budget_per_scheduler(total_budget, prefill_pool)
            serving["prefill"] = {_TOKEN_BUDGET: pool_budget} | prefill_pool
    return serving


def _default_utilization(
    rule: DeviceDefaults, given: dict[str, Any], hardware: Hardware
) -> float | None:
    """Return the rule's memory utilization, which may leave headroom for each token and rank."""
    step_tokens = given.get(_TOKEN_BUDGET)
    if type(step_tokens) is not int:  # the budget is left out, or is not yet a parsed number
        step_tokens = rule.max_num_batched_tokens or 0
    ranks = _parallelism_of(given).tensor_parallel
    return rule.utilization(hardware.hbm.capacity_bytes, step_tokens, ranks)


def _budget_per_scheduler(total_budget: int, section: dict[str, Any]) -> int:
    return max(1, total_budget // _parallelism_of(section).schedulers)


def _parallelism_of(section: dict[str, Any]) -> Parallelism:
    try:
        return Parallelism.model_validate(parallelism_keys(section))
    except ValidationError:
        # Assume one accelerator. Validating the whole section reports the error, with its line.
        return Parallelism.model_validate({})
