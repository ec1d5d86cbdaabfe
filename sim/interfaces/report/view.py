"""What a command says, apart from how it is shown: the terminal and the HTML report render the same
view.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sim.units import BANDWIDTH, DURATION, SIZE, three_digits, usd_text

if TYPE_CHECKING:
    from sim.inputs.deploy.export import ExportResult

NONE = "-"
SHOWN_REASONS = 4  # on the terminal, which keeps to one screen


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]
    title: str = ""
    text_columns: int = 1  # the others hold numbers


@dataclass
class ShownBill:
    label: str
    parts: dict[str, float]

    @property
    def usd(self) -> float:
        return sum(self.parts.values())


@dataclass
class Bills:
    unit: str  # as in "a month"
    shown: list[ShownBill]  # the recommended one first


@dataclass
class Brief:
    """The report's first page, for the person who pays."""

    recommendation: str
    lines: list[str]
    bills: Bills
    prices: Table
    risks: list[str]
    is_owned: bool  # the accelerators cost nothing, so bills say little


@dataclass
class View:
    headline: str
    tables: list[Table] = field(default_factory=list)
    points: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # These two are for the report only.
    details: list[Table] = field(default_factory=list)
    more_points: list[str] = field(default_factory=list)
    brief: Brief | None = None
    launch: "ExportResult | None" = None  # of what is recommended


def seconds(value: float | None) -> str:
    return NONE if value is None else DURATION.short(value)


def size(value: float | None) -> str:
    return NONE if value is None else SIZE.short(value)


def rate(value: float | None) -> str:
    return NONE if value is None else BANDWIDTH.short(value)


def share(value: float | None, digits: int = 0) -> str:
    return NONE if value is None else f"{value:.{digits}%}"


def number(value: float | None) -> str:
    return NONE if value is None else three_digits(value)


def dollars(value: float | None) -> str:
    return NONE if value is None else usd_text(value)
