"""How a study asks for runs.

A study is a generator, like a SimPy process. It yields what it needs and is resumed with the
answer, so it reads as plain sequential code while the runner works on many studies at once.
"""

from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from sim.decision.runner.task import Call, Outcome, Task
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.money import priced

T = TypeVar("T")
U = TypeVar("U")

Study = Generator[Any, Any, T]


def simulate(scenario: Scenario, policy: Policy, **options: Any) -> Study[Outcome]:
    """Run one policy with the options of a `Task`.

    Raises `BadKey` or `InputError` where the scenario cannot run.
    """
    alone = scenario.only(policy)
    outcome: Outcome = yield Task(alone, **options)
    return replace(outcome, summary=outcome.summary | {"metrics": priced(outcome.metrics, alone)})


def call(function: Callable[..., T], *arguments: Any) -> Study[T]:
    """Run a function on a free core."""
    result: T = yield Call(function, arguments)
    return result


def both(one: Study[T], other: Study[U]) -> Study[tuple[T, U]]:
    """Run two studies of different kinds side by side."""
    first, second = yield [one, other]
    return first, second


def together(studies: Iterable[Study[T]]) -> Study[list[T]]:
    """Run studies side by side, and return their results in order.

    If any fails, raise the error of the first.
    """
    results: list[T] = yield list(studies)
    return results
