"""The values that a sweep gives a key: a list, or a linear or logarithmic range."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim import units
from sim.errors import InputError, quoted
from sim.inputs.spec.document import parse_assignment
from sim.inputs.spec.scenario import Scenario

MAX_POINTS = 10_000
_RANGE = re.compile(r"([^,]+?)\.\.([^,:]+):(\d{1,100})(?::(log|lin|linear))?")
_DIMENSIONS = (units.SIZE, units.BANDWIDTH, units.COMPUTE, units.DURATION)


@dataclass(frozen=True)
class Axis:
    path: str
    values: list[Any]

    @property
    def name(self) -> str:
        return ".".join(self.path.split(".")[-2:])

    @property
    def numbers(self) -> list[float] | None:
        """The values in base units, if all are finite quantities."""
        measured = [quantity(value) for value in self.values]
        return [m[0] for m in measured if m] if all(measured) else None

    @property
    def logarithmic(self) -> bool:
        numbers = self.numbers
        if not numbers or min(numbers) <= 0:
            return False
        gaps = np.diff(sorted(numbers))
        return bool(max(numbers) >= 8 * min(numbers) and len(gaps) > 1 and gaps[-1] > 2 * gaps[0])

    @property
    def dimension(self) -> units.Dimension | None:
        return next((m[1] for m in map(quantity, self.values) if m and m[1]), None)

    def written(self, number: float) -> Any:
        """Return a number on this axis as a scenario would state it."""
        return self.dimension.exact(number) if self.dimension else number

    def takes_counts(self, scenario: Scenario) -> bool:
        """Return whether the key takes whole numbers only: it accepts one, and refuses it with a
        half added.
        """
        if self.dimension or not self.numbers:
            return False

        def accepts(number: float) -> bool:
            try:
                return bool(scenario.with_overrides({self.path: number}))
            except InputError:
                return False

        wholes = {round(min(self.numbers)), round(max(self.numbers))}
        return any(accepts(whole) for whole in wholes) and not any(
            accepts(whole + 0.5) for whole in wholes
        )

    def label(self, number: float) -> str:
        """A number on this axis, with its unit."""
        dimension = self.dimension
        return dimension.short(number) if dimension else units.three_digits(number)


def quantity(value: Any) -> tuple[float, units.Dimension | None] | None:
    for dimension in (None, *_DIMENSIONS):
        try:
            number = dimension.parse(value) if dimension else units.parse_number(value)
        except ValueError:
            continue
        return (number, dimension) if math.isfinite(number) else None
    return None


def parse_vary(text: str) -> tuple[str, Any]:
    """The path and values of `path=a,b,c` or `path=from..to:points[:log]`."""
    path, equals, values = text.partition("=")
    if not equals or not values.strip():
        raise InputError(
            f"--vary {quoted(text)}: expected path=a,b,c or path=from..to:points[:log]"
        )
    if _RANGE.fullmatch(values.strip()):
        return path.strip(), values.strip()
    return path.strip(), parse_assignment(f"{path}=[{values}]")[1]


def make_axis(path: str, given: Any) -> Axis:
    """Raises `ValueError`."""
    if isinstance(given, str) and (match := _RANGE.fullmatch(given.strip())):
        given = {
            "from": match[1],
            "to": match[2],
            "points": int(match[3]),
            "scale": match[4] or "linear",
        }
    if isinstance(given, dict):
        return Axis(path, _range(given))
    if isinstance(given, str) or not hasattr(given, "__iter__") or not len(given):
        raise ValueError(f"expected a list or a range such as 1..100:5:log, found {quoted(given)}")
    values = [value.item() if hasattr(value, "item") else value for value in given]
    return Axis(path, list({repr(value): value for value in values}.values()))


def _range(given: dict[str, Any]) -> list[Any]:
    if not {"from", "to", "points"} <= given.keys() <= {"from", "to", "points", "scale"}:
        raise ValueError("a range has from, to, points and, if wanted, scale: log")
    ends, points, scale = (
        (quantity(given["from"]), quantity(given["to"])),
        given["points"],
        given.get("scale", "linear"),
    )
    if not ends[0] or not ends[1] or (ends[0][1] is not ends[1][1] and ends[0][0]):
        raise ValueError(
            "from and to must be numbers, or quantities of one kind, each with its unit"
        )
    if type(points) is not int or not 2 <= points <= MAX_POINTS:
        raise ValueError(f"points must be from 2 to {MAX_POINTS:,}")
    if scale not in ("log", "lin", "linear") or (
        scale == "log" and min(ends[0][0], ends[1][0]) <= 0
    ):
        raise ValueError("scale is linear or log, and a log range stays above zero")
    spaced = (np.geomspace if scale == "log" else np.linspace)(
        ends[0][0], ends[1][0], points
    ).tolist()
    if dimension := ends[1][1]:
        return list(dict.fromkeys(dimension.exact(float(f"{number:.4g}")) for number in spaced))
    # Large values are counts, such as tokens, which take no fraction.
    rounded = [round(number) if abs(number) >= 100 else float(f"{number:.4g}") for number in spaced]
    return list(
        dict.fromkeys(int(number) if number == int(number) else number for number in rounded)
    )


def as_counts(axis: Axis) -> Axis:
    """The axis in whole numbers, for a key that takes nothing else."""
    return Axis(axis.path, list(dict.fromkeys(round(value) for value in axis.values)))
