"""What a command says, apart from how it is shown: the terminal and the HTML report render the same view."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sim.units import BANDWIDTH, DURATION, SIZE, three_digits

if TYPE_CHECKING:
    from sim.deploy.launch import ExportResult

NONE = "-"


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]
    title: str = ""
    text_columns: int = 1  # the others hold numbers


@dataclass
class Brief:
    """The report's first page, for the person who pays."""

    recommendation: str
    saving: str
    table: Table
    plot: str  # the name of its file
    assumptions: list[str]
    caveats: list[str]


@dataclass
class View:
    headline: str
    tables: list[Table] = field(default_factory=list)
    points: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)  # for the report only: the terminal keeps to one screen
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
    if value is None:
        return NONE
    if value < 0:
        return f"-{dollars(-value)}"
    return f"${value:,.0f}" if value >= 100 else f"${value:.2f}" if value >= 0.1 else f"${value:.2g}"
