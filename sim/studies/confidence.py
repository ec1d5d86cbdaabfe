"""How far the simulator has been shown to be right for this kind of model, hardware and connector."""

from typing_extensions import TypedDict

from sim.spec.connector import ConnectorSpec
from sim.spec.hardware import Measured
from sim.spec.scenario import Scenario
from sim.studies.baselines import tiers_of

UNCHECKED_ERROR = 0.25  # an assumption, to stress a verdict with where nothing has been measured
_BEYOND = 1.25  # times the longest prompt that was measured, up to which its error is taken to hold
_KIND_NAMES = {
    "dense": "dense models",
    "experts": "models with experts",
    "latent": "models with latent attention",
    "sparse": "models with sparse or compressed attention",
    "recurrent": "models with recurrent layers",
}


class Confidence(TypedDict):
    """An error is None where it is unchecked."""

    compute_error: float | None
    connector_error: float | None
    text: str


def compute_error(scenario: Scenario, longest_prompt_tokens: int) -> tuple[float | None, str]:
    """Return the error of step times, and a clause that says what it rests on."""
    hardware, kind = scenario.hardware, scenario.model.kind
    subject = f"step times of {_KIND_NAMES[kind]} on {hardware.name}"
    if hardware.unchecked:
        return None, f"{subject} are unchecked"
    if hardware.checked is None:
        error = hardware.performance.compute_error
        return error, f"the profile of {hardware.name} states an error of {error:.0%} in step times"
    measured: Measured | None = getattr(hardware.checked, kind)
    if measured is None:
        return None, f"{subject} are unchecked"
    if longest_prompt_tokens > _BEYOND * measured.prompt_tokens:
        return None, f"{subject} are unchecked past prompts of {measured.prompt_tokens:,} tokens"
    return measured.error, f"{subject} were within {measured.error:.0%} in four of five measured runs"


def stress_error(scenario: Scenario, longest_prompt_tokens: int) -> float:
    error = compute_error(scenario, longest_prompt_tokens)[0]
    return max(UNCHECKED_ERROR, scenario.hardware.performance.compute_error) if error is None else error


def confidence(scenario: Scenario, longest_prompt_tokens: int) -> Confidence:
    error, text = compute_error(scenario, longest_prompt_tokens)
    caches = [scenario.only(policy).cache for policy in scenario.policies if tiers_of(scenario, policy)]
    connectors = {cache.connector_in_use.name: cache.connector_in_use for cache in caches}
    errors = [connector.error for connector in connectors.values()]
    text = "; ".join([text, *map(_connector_clause, connectors.values())])
    worst = None if None in errors else max(filter(None, errors), default=None)
    return {"compute_error": error, "connector_error": worst, "text": f"{text[0].upper()}{text[1:]}."}


def _connector_clause(connector: ConnectorSpec) -> str:
    if connector.is_ideal:
        return (
            "the `ideal` connector is unchecked and costs nothing beyond its links, so a tier's gain is an upper bound"
        )
    if connector.error is None:
        return f"the connector `{connector.name}` is unchecked"
    return f"speed-ups with `{connector.name}` were off by {connector.error:.0%} in the median"
