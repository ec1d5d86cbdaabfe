"""A real machine, which is slower or faster than predicted by some part of the measured error.

Errors are taken to be log-normal and unbiased. Four in five left-out runs were within the stated
error of step times, so nine machines in ten are no slower than that error.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from sim.decision.fleet_tests.errors import known_errors
from sim.decision.runner.study import Study, simulate
from sim.decision.runner.task import Outcome
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier

STATED_CONFIDENCE = 0.9
_MEDIAN_CONFIDENCE = 0.75  # half of the machines are within a median error, and a quarter faster


def _in_stated_errors(confidence: float) -> float:
    normal = NormalDist()
    return normal.inv_cdf(confidence) / normal.inv_cdf(STATED_CONFIDENCE)


@dataclass(frozen=True)
class Machine:
    """Steps and loads are slower than predicted by so many stated errors. Negative is faster."""

    step_errors: float = 0.0
    load_errors: float = 0.0
    longest_prompt_tokens: int = 0  # of the traffic; the stated error depends on it

    @classmethod
    def slow(cls, confidence: float, longest_prompt_tokens: int) -> "Machine":
        """Return the slowest of this share of real machines."""
        errors = _in_stated_errors(confidence)
        return cls(errors, errors, longest_prompt_tokens)

    @classmethod
    def fast(cls, confidence: float, longest_prompt_tokens: int) -> "Machine":
        errors = -_in_stated_errors(confidence)
        return cls(errors, errors, longest_prompt_tokens)

    @property
    def is_typical(self) -> bool:
        return not self.step_errors and not self.load_errors

    def step_stretch(self, scenario: Scenario) -> float:
        """Return how many times its predicted time a step takes."""
        error = known_errors(scenario, self.longest_prompt_tokens).assumed_compute_error
        return float((1 + error) ** self.step_errors)

    def load_stretch(self, scenario: Scenario) -> float:
        """Return how many times its predicted time KV takes on a link."""
        stated_stretch = 1 + scenario.hardware.performance.bandwidth_error
        for connector in known_errors(scenario, self.longest_prompt_tokens).connectors:
            median_stretch = 1 + (connector.error or 0)
            connector_stretch = median_stretch ** (1 / _in_stated_errors(_MEDIAN_CONFIDENCE))
            stated_stretch = max(stated_stretch, connector_stretch)
        return float(stated_stretch**self.load_errors)

    def margin(self, scenario: Scenario) -> float:
        """Return the share by which steps are slower than predicted."""
        return round(self.step_stretch(scenario) - 1, 12)

    def lowers_guessed_rates(self, scenario: Scenario) -> bool:
        tiers = [tier for cache in scenario.caches for tier in cache.tiers.values()]
        return self.load_errors > 0 and any(tier.slowest_bytes_per_s for tier in tiers)

    def simulate(self, scenario: Scenario, policy: Policy, **options: Any) -> Study[Outcome]:
        if self.is_typical:
            return simulate(scenario, policy, **options)
        alone = scenario.only(policy)
        load_stretch = self.load_stretch(alone) if moves_kv(alone) else 1.0
        alone = self._with_guessed_rates_lowered(self._with_step_speed(alone), load_stretch)
        return simulate(alone, alone.policies[0], link_speed=1 / load_stretch, **options)

    def _with_step_speed(self, scenario: Scenario) -> Scenario:
        performance = scenario.hardware.performance
        step_speed = performance.step_speed / self.step_stretch(scenario)
        performance = performance.model_copy(update={"step_speed": step_speed})
        hardware = scenario.hardware.model_copy(update={"performance": performance})
        return scenario.tuned(hardware=hardware)

    def _with_guessed_rates_lowered(self, scenario: Scenario, load_stretch: float) -> Scenario:
        tiers = {
            name: self._with_rate_lowered(tier, load_stretch)
            for name, tier in scenario.cache.tiers.items()
        }
        return scenario.tuned(cache=scenario.cache.model_copy(update={"tiers": tiers}))

    def _with_rate_lowered(self, tier: Tier, load_stretch: float) -> Tier:
        """A tier whose rate is a guess reaches its `slowest_read_bandwidth` at one stated error."""
        if tier.slowest_bytes_per_s is None or self.load_errors <= 0:
            return tier
        weight = min(self.load_errors, 1)
        wanted_rate = tier.read_bytes_per_s ** (1 - weight) * tier.slowest_bytes_per_s**weight
        # The run divides every rate by `load_stretch` again.
        stated_rate = min(tier.read_bytes_per_s, wanted_rate * load_stretch)
        return tier.model_copy(update={"read_bytes_per_s": stated_rate})


TYPICAL = Machine()


def moves_kv(scenario: Scenario) -> bool:
    """Return whether the speed of links matters to a scenario of one policy."""
    (policy,) = scenario.policies
    return bool(scenario.cache.tiers or policy.peers or scenario.serving.prefilling_replicas)
