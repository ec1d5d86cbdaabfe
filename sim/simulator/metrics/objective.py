"""Comparing two runs on a scenario's `objective`, which is "ttft", "cost" or "throughput"."""

from sim.simulator.metrics.types import Metrics

WIN_MARGIN = 0.02  # One run beats another only if it is better by more than this share.


def objective_value(metrics: Metrics, objective: str) -> float:
    """Return the figure that the objective minimizes. For throughput, it is seconds per request."""
    if objective == "ttft":
        return metrics["ttft_s"]["mean"]
    if objective == "cost":
        return metrics["usd_per_million_requests"]
    return 1 / metrics["requests_per_s"]


def advantage(metrics: Metrics, baseline: Metrics, objective: str) -> float:
    """Return the share by which `metrics` is better than `baseline`. It is negative if worse."""
    if objective == "ttft" and metrics["overloaded"] and baseline["overloaded"]:
        # An overloaded run's TTFT grows with the run's length, so throughput is compared instead.
        objective = "throughput"
    value = objective_value(metrics, objective)
    baseline_value = objective_value(baseline, objective)
    if objective == "throughput":
        return baseline_value / value - 1
    if baseline_value == 0:
        return 0.0
    return 1 - value / baseline_value
