"""Measured runs with and without a cache, as a YAML file of studies. docs/calibration.md gives the
layout.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from sim.errors import BadKey, InputError, quoted, suggest
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.fields import Factor, Seconds, Spec
from sim.inputs.spec.scenario import Scenario, load_scenario, scenario_in


class Figures(Spec):
    """What was measured over a whole run or one stage.

    Latencies are means unless their name says otherwise.
    """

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


class _Changes(Spec):
    name: str
    changes: dict[str, Any] = Field(default_factory=dict, alias="set")


class _Arm(_Changes):
    measured: Figures | None = None
    stages: tuple[Figures | None, ...] = ()


class _Study(Spec):
    name: str
    source: str | None = None
    fleet: str | None = None
    scenario: str | dict[str, Any] | None = None
    changes: dict[str, Any] = Field(default_factory=dict, alias="set")
    arms: tuple[_Arm, ...] = Field(min_length=1)


class _File(Spec):
    """Its `source`, `fleet` and `scenario` hold for each study that has none, and `arms` gives each
    arm's `set`.
    """

    published: str = ""
    setup: str = ""
    assumptions: tuple[str, ...] = ()
    # Why the arms with a tier count in the errors, but in no fit.
    tiers_not_fitted: str | None = None
    source: str | None = None
    fleet: str | None = None
    scenario: str | dict[str, Any] | None = None
    arms: tuple[_Changes, ...] = ()
    studies: tuple[_Study, ...] = Field(min_length=1)


@dataclass(frozen=True)
class Arm:
    study: str
    source: str  # the studies of one source count as one in the errors
    fleet: str  # those of one fleet are left out of a fit together
    kind: str  # what its study compares: tiers, routers or other
    is_fitted: bool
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
        file = document.validate(_File, document.data)
        for i, study in enumerate(file.studies):
            if any(arm.study == study.name for arm in arms):
                raise document.error(
                    ("studies", i, "name"),
                    f"two studies are named {quoted(study.name)}; rename one",
                )
            arms += _arms(file, i, overrides, document)
    return arms


def _arms(file: _File, number: int, overrides: Mapping[str, Any], document: Document) -> list[Arm]:
    study, at = file.studies[number], ("studies", number)
    given, given_at = (
        (study.scenario, (*at, "scenario")) if study.scenario else (file.scenario, ("scenario",))
    )
    if given is None:
        raise document.error(
            at, "give its `scenario`, or one for all studies at the top of the file"
        )
    if isinstance(given, str):
        base = load_scenario(catalog.existing_path(given, document.folder) or given)
    else:
        base = scenario_in(document.part(given_at, given))
    base = _changed(base, study.changes, document.part(at, None))
    shared = {arm.name: arm.changes for arm in file.arms}
    places = [document.part((*at, "arms", j), None) for j in range(len(study.arms))]
    scenarios = [
        _scenario(
            arm,
            _changed(base, {**shared.get(arm.name, {}), **arm.changes, **overrides}, place),
            place,
        )
        for arm, place in zip(study.arms, places, strict=True)
    ]
    source = study.source or file.source or study.name
    labels = (study.name, source, study.fleet or file.fleet or source, _kind(scenarios))
    return [
        Arm(
            *labels,
            not (file.tiers_not_fitted and scenario.cache.tiers),
            arm.name,
            scenario,
            _figures(arm, place),
            place,
        )
        for arm, scenario, place in zip(study.arms, scenarios, places, strict=True)
    ]


def _kind(scenarios: list[Scenario]) -> str:
    if any(scenario.cache.tiers for scenario in scenarios):
        return "tiers"
    return (
        "routers"
        if any(each.serving.routing != scenarios[0].serving.routing for each in scenarios)
        else "other"
    )


def _changed(base: Scenario, changes: Mapping[str, Any], document: Document) -> Scenario:
    try:
        return base.with_overrides(changes) if changes else base
    except InputError as error:
        raise document.error(("set",), str(error).partition("override ")[2] or str(error)) from None


def _scenario(arm: _Arm, scenario: Scenario, document: Document) -> Scenario:
    policies = [
        policy for policy in scenario.policies if policy.name == arm.name
    ] or scenario.policies
    if len(policies) > 1:
        raise document.error(
            ("name",),
            f"name one of the scenario's policies; {suggest(arm.name, [p.name for p in policies])}",
        )
    # A benchmark reports every request, the first ones too, unless the scenario says otherwise.
    warmup = scenario.warmup if "warmup" in scenario.document.data else 0.0
    return scenario.only(policies[0]).tuned(warmup=warmup)


def _figures(arm: _Arm, document: Document) -> dict[int | None, Figures]:
    figures: dict[int | None, Figures | None] = {
        None: arm.measured,
        **dict(enumerate(arm.stages, 1)),
    }
    given = {stage: each for stage, each in figures.items() if each and each.to_dict()}
    if not given:
        raise document.error(
            (), "give its figures, as `measured` for the whole run or as a list of `stages`"
        )
    return given
