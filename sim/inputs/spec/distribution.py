"""A token count or a duration that is a number or a distribution."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    model_validator,
)

from sim.errors import BadKey
from sim.inputs.spec.fields import MAX_TOKENS, Seconds, Spec, within
from sim.units import DURATION, parse_count, parse_number

Q = TypeVar("Q", bound=float)
_NEEDS = {
    "constant": {"mean"},
    "exponential": {"mean"},
    "lognormal": {"mean", "std"},
    "normal": {"mean", "std"},
    "uniform": {"min", "max"},
}


class Distribution(Spec, Generic[Q]):
    dist: Literal["constant", "uniform", "normal", "lognormal", "exponential"] = Field(
        description="Its shape. `uniform` needs `min` and `max`, `normal` and `lognormal` need "
        "`mean` and `std`, and the others `mean`."
    )
    mean: Q | None = Field(None, description="The mean, before `min` and `max` clip it.")
    std: Q | None = Field(None, description="The standard deviation.")
    min: Q | None = Field(None, description="The least value; smaller draws are raised to it.")
    max: Q | None = Field(None, description="The greatest value; larger draws are lowered to it.")

    @property
    def typical(self) -> float:
        """The mean, before `min` and `max` clip it."""
        return self.mean if self.mean is not None else ((self.min or 0) + (self.max or 0)) / 2

    @model_validator(mode="after")
    def _check(self) -> Self:
        needs = _NEEDS[self.dist]
        for key in ("mean", "std", "min", "max"):
            given = getattr(self, key) is not None
            if key in needs and not given:
                raise BadKey(key, f"a {self.dist} distribution needs {' and '.join(sorted(needs))}")
            if given and key not in needs and (key in ("mean", "std") or self.dist == "constant"):
                raise BadKey(key, f"a {self.dist} distribution does not use it; remove it")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise BadKey("min", "is above max; swap them")
        if self.dist == "lognormal" and not self.mean:
            raise BadKey("mean", "must be above zero for a lognormal distribution")
        return self


def _token_amount(value: Any) -> float:
    # A mean may have a fraction; in text, 1,000 is a thousand.
    return (
        parse_count(value) if isinstance(value, str) and "." not in value else parse_number(value)
    )


def _or_constant(parse: Callable[[Any], float], least: int) -> BeforeValidator:
    def widen(value: Any) -> Any:
        if isinstance(value, dict | Distribution):
            return value
        if not least <= parse(value) <= MAX_TOKENS:
            raise ValueError(f"must be from {least} to {MAX_TOKENS:,}, found {value}")
        return {"dist": "constant", "mean": value}

    return BeforeValidator(widen)


def _narrow(value: Distribution[Any], dump: SerializerFunctionWrapHandler) -> Any:
    data = {
        k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in dump(value).items()
    }
    return data["mean"] if value.dist == "constant" else data


_Amount = Annotated[float, within(_token_amount, 0, MAX_TOKENS, f"from 0 to {MAX_TOKENS:,}")]


class Counts(Distribution[_Amount]):
    """Whole numbers, such as tokens or turns."""


class Durations(Distribution[Seconds]):
    """Lengths of time."""


Tokens = Annotated[Counts, _or_constant(parse_count, 0), WrapSerializer(_narrow)]
SomeTokens = Annotated[Counts, _or_constant(parse_count, 1), WrapSerializer(_narrow)]
Pause = Annotated[Durations, _or_constant(DURATION.parse, 0), WrapSerializer(_narrow)]
