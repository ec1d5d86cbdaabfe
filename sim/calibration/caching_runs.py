"""Measured runs with and without a cache, as a YAML file of studies. docs/calibration.md gives the layout."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from sim.errors import BadKey, InputError, quoted, suggest
from sim.spec import catalog
from sim.spec.document import Document
from sim.spec.fields import Factor, Seconds, Spec
from sim.spec.scenario import Scenario, load_scenario, scenario_in


class Figures(Spec):
    """What was measured over a whole run or one stage. Latencies are means unless their name says otherwise."""

    ttft_s: Seconds | None = Field(None, alias="ttft")
    ttft_p50_s: Seconds | None = Field(None, alias="ttft_p50")
    ttft_p90_s: Seconds | None = Field(None, alias="ttft_p90")
    duration_s: Seconds | None = Field(None, alias="duration")
    output_tokens_per_s: Factor | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if zero := [name for name, value in self.to_dict().items() if value == "0 s"]:
            raise BadKey(zero[0], "must be above zero; leave out what was not measured")
        return self


class _Arm(Spec):
    name: str
    changes: dict[str, Any] = Field(default_factory=dict, alias="set")
    measured: Figures | None = None
    stages: tuple[Figures | None, ...] = ()


class _Study(Spec):
    name: str
    source: str | None = None  # studies of one source are left out of a fit together
    scenario: str | dict[str, Any]
    arms: tuple[_Arm, ...] = Field(min_length=1)


class _File(Spec):
    studies: tuple[_Study, ...] = Field(min_length=1)


@dataclass(frozen=True)
class Arm:
    study: str
    source: str
    name: str
    scenario: Scenario  # of one policy
    figures: dict[int | None, Figures]  # by stage, counted from 1; None is the whole run
    document: Document  # for errors that name its line


def is_study_file(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def read_arms(paths: Iterable[str | Path], overrides: Mapping[str, Any]) -> list[Arm]:
    """The first arm of a study is the baseline of the others."""
    arms: list[Arm] = []
    for path in paths:
        document = Document.read(Path(path))
        for i, study in enumerate(document.validate(_File, document.data).studies):
            if any(arm.study == study.name for arm in arms):
                raise document.error(("studies", i, "name"), f"two studies are named {quoted(study.name)}; rename one")
            if isinstance(study.scenario, str):
                base = load_scenario(catalog.existing_path(study.scenario, document.folder) or study.scenario)
            else:
                base = scenario_in(document.part(("studies", i, "scenario"), study.scenario))
            arms += [
                _arm(study, arm, base, overrides, document.part(("studies", i, "arms", j), None))
                for j, arm in enumerate(study.arms)
            ]
    return arms


def _arm(study: _Study, arm: _Arm, base: Scenario, overrides: Mapping[str, Any], document: Document) -> Arm:
    try:
        scenario = base.with_overrides({**arm.changes, **overrides})
    except InputError as error:
        raise document.error(("set",), str(error).partition("override ")[2] or str(error)) from None
    policies = [policy for policy in scenario.policies if policy.name == arm.name] or scenario.policies
    if len(policies) > 1:
        raise document.error(
            ("name",), f"name one of the scenario's policies; {suggest(arm.name, [p.name for p in policies])}"
        )
    figures: dict[int | None, Figures | None] = {None: arm.measured, **dict(enumerate(arm.stages, 1))}
    given = {stage: each for stage, each in figures.items() if each and each.to_dict()}
    if not given:
        raise document.error((), "give its figures, as `measured` for the whole run or as a list of `stages`")
    # A benchmark reports every request, the first ones too, unless the scenario says otherwise.
    warmup = scenario.warmup if "warmup" in scenario.document.data else 0.0
    return Arm(
        study.name,
        study.source or study.name,
        arm.name,
        scenario.only(policies[0]).tuned(warmup=warmup),
        given,
        document,
    )
