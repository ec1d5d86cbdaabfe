"""The base class and field types that every spec is made of."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)

from sim import units
from sim.errors import BadKey, quoted, suggest
from sim.signals import signals_deferred

MAX_TOKENS = 100_000_000
MAX_REQUESTS = 5_000_000


class Spec(BaseModel):
    """Frozen and strict: an unknown key or choice is an error that names the nearest right one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_words(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        checked = dict(data)
        for key, value in data.items():
            if key not in fields:
                raise BadKey((key,), f"unknown key; {suggest(key, fields)}")
            choices = _choices(fields[key].annotation)
            if choices and value is not None:
                checked[key] = {bare_word(choice): choice for choice in choices}.get(
                    bare_word(value)
                )
                if checked[key] is None:
                    raise BadKey(
                        (key,), f"{quoted(value)} is not a choice; {suggest(value, choices)}"
                    )
        return checked

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with units, that reads back as an equal spec."""
        # Pydantic would swallow a Ctrl-C, or wrap it in an error of its own.
        with signals_deferred():
            return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def bare_word(word: object) -> str:
    """S3-FIFO is s3fifo, and float16 is fp16."""
    return re.sub(r"[\s_-]", "", str(word).lower()).replace("bfloat", "bf").replace("float", "fp")


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is dict:
        return []
    literals = [part for part in (annotation, *get_args(annotation)) if get_origin(part) is Literal]
    return [word for literal in literals for word in get_args(literal) if isinstance(word, str)]


def within(parse: Callable[[Any], float], low: float, high: float, rule: str) -> BeforeValidator:
    def check(value: Any) -> float:
        number = parse(value)
        if not low <= number <= high:
            raise ValueError(f"must be {rule}, found {quoted(value)}")
        return number

    return BeforeValidator(check)


def counted(low: int, high: int) -> BeforeValidator:
    return within(units.parse_count, low, high, f"from {low:,} to {high:,}")


def ranged(low: float, high: float) -> BeforeValidator:
    return within(units.parse_number, low, high, f"from {low:g} to {high:g}")


def _written_as(what: str, *, bare: bool = True) -> WithJsonSchema:
    """`bare`: a number without a unit will do."""
    return WithJsonSchema({"type": ["number", "string"] if bare else "string", "$comment": what})


_INF = float("inf")
_size = PlainSerializer(units.SIZE.exact)
_bandwidth = PlainSerializer(units.BANDWIDTH.exact)
_duration = PlainSerializer(units.DURATION.exact)

_SIZE, _BANDWIDTH = _written_as("size", bare=False), _written_as("bandwidth", bare=False)
_DURATION, _NUMBER, _SHARE, _COUNT = map(_written_as, ("duration", "number", "share", "count"))

Bytes = Annotated[float, within(units.SIZE.parse, 1, 1e21, "above zero and finite"), _size, _SIZE]
Capacity = Annotated[float, within(units.SIZE.parse, 0, _INF, "zero or more"), _size, _SIZE]
Bandwidth = Annotated[
    float, within(units.BANDWIDTH.parse, 1, 1e21, "above zero and finite"), _bandwidth, _BANDWIDTH
]
BandwidthLimit = Annotated[
    float, within(units.BANDWIDTH.parse, 1, _INF, "above zero"), _bandwidth, _BANDWIDTH
]
Flops = Annotated[
    float,
    within(units.COMPUTE.parse, 1, 1e24, "above zero"),
    PlainSerializer(units.COMPUTE.exact),
    _written_as("FLOP/s", bare=False),
]
Seconds = Annotated[
    float, within(units.DURATION.parse, 0, 1e9, "from 0 s to 30 years"), _duration, _DURATION
]
Interval = Annotated[
    float, within(units.DURATION.parse, 1, 1e9, "from 1 s to 30 years"), _duration, _DURATION
]
SecondsLimit = Annotated[
    float, within(units.DURATION.parse, 0, _INF, "zero or more"), _duration, _DURATION
]
Rate = Annotated[
    float, within(units.parse_rate, 1e-6, 1e9, "above zero (1e-6 to 1e9 a second)"), _NUMBER
]
Share = Annotated[float, ranged(0, 1), _SHARE]
Efficiency = Annotated[float, within(units.parse_number, 1e-4, 1, "above 0 and at most 1"), _SHARE]
Amount = Annotated[float, within(units.parse_number, 0, 1e12, "zero or more"), _NUMBER]
Factor = Annotated[float, within(units.parse_number, 1e-6, 1e9, "above zero"), _NUMBER]
Ratio = Annotated[float, ranged(1, 1e6), _NUMBER]
Count = Annotated[int, counted(1, MAX_TOKENS), _COUNT]
CountOrZero = Annotated[int, counted(0, MAX_TOKENS), _COUNT]
BigCount = Annotated[int, counted(0, 10**18), _COUNT]
Requests = Annotated[int, counted(1, MAX_REQUESTS), _COUNT]
Devices = Annotated[int, counted(1, 4096), _COUNT]

Dtype = Literal["fp32", "bf16", "fp16", "fp8", "int8", "fp4", "int4"]
DTYPE_BYTES: dict[str, float] = {
    "fp32": 4,
    "bf16": 2,
    "fp16": 2,
    "fp8": 1,
    "int8": 1,
    "fp4": 0.5,
    "int4": 0.5,
}
