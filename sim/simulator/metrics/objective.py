"""How one run compares with another, on a scenario's `objective`."""

from sim.simulator.metrics.types import Metrics

MARGIN = 0.02  # to beat is to be better by more than this


def objective_value(metrics: Metrics, objective: str) -> float:
    """Lower is better."""
    if objective == "ttft":
        return metrics["ttft_s"]["mean"]
    return (
        metrics["usd_per_million_requests"]
        if objective == "cost"
        else 1 / metrics["requests_per_s"]
    )


def advantage(metrics: Metrics, baseline: Metrics, objective: str) -> float:
    """Return by what share `metrics` is better, or worse if negative.

    Overloaded runs are compared by throughput.
    """
    if objective == "ttft" and metrics["overloaded"] and baseline["overloaded"]:
        objective = "throughput"
    own = objective_value(metrics, objective)
    other = objective_value(baseline, objective)
    if objective == "throughput":
        return other / own - 1
    return 1 - own / other if other else 0.0
