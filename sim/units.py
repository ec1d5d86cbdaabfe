"""Quantities as people write them, parsed once into bytes, seconds and plain numbers."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from sim.errors import quoted

_QUANTITY = re.compile(r"([+-]?(?:\d[\d_,]*\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*(.*)", re.DOTALL)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_BINARY = {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40, "pi": 2.0**50}
_PREFIXES = _DECIMAL | _BINARY
_SECONDS = {
    name: factor
    for names, factor in (
        ("ns", 1e-9),
        ("us µs μs", 1e-6),
        ("ms msec", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hour hours", 3600.0),
        ("d day days", 86400.0),
    )
    for name in names.split()
}
UNLIMITED = "unlimited"


def split_quantity(value: object, *, whole: bool = False) -> tuple[float, str]:
    """The number and the unit of `80 GB`. Where the number is `whole`, `1,000` is a thousand."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(f"expected a number, found {quoted(value)}")
    match = _QUANTITY.fullmatch(str(value).strip())
    if match is None:
        raise ValueError(f"expected a finite number, found {quoted(value)}")
    digits = match[1].replace("_", "")
    if _GROUPED.fullmatch(digits):
        if digits.count(",") == 1 and "." not in digits and not whole:
            raise ValueError(
                f"{quoted(value)} is ambiguous; write {digits.replace(',', '')} or "
                f"{digits.replace(',', '.')}"
            )
        digits = digits.replace(",", "")
    try:
        number = float(digits.replace(",", "."))
    except ValueError:
        raise ValueError(f"expected a number, found {quoted(value)}") from None
    if not math.isfinite(number):
        raise ValueError(f"expected a finite number, found {quoted(value)}")
    return number, match[2].strip()


def parse_number(value: object) -> float:
    number, unit = split_quantity(value)
    if unit not in ("", "%", "k", "K", "M"):
        raise ValueError(f"expected a plain number, found {quoted(value)}")
    return number / 100 if unit == "%" else number * _DECIMAL[unit.lower()]


def parse_count(value: object) -> int:
    """A whole number. `32k` is 32,000 and `32Ki` is 32,768."""
    if type(value) is int:
        return value
    number, unit = split_quantity(value, whole=True)
    scaled = number * _PREFIXES.get(unit.lower(), math.nan)
    if not math.isfinite(scaled) or abs(scaled - round(scaled)) > 1e-6:
        raise ValueError(f"expected a whole number such as 2000 or 32k, found {quoted(value)}")
    return round(scaled)


def parse_rate(value: object) -> float:
    """Events a second, from `2`, `2/s` or `120/min`."""
    number, unit = split_quantity(value)
    _, slash, per = unit.lower().partition("/")
    if slash and per.strip() in _SECONDS:
        return number / _SECONDS[per.strip()]
    return parse_number(value)


def three_digits(number: float) -> str:
    """Write a number for people: 1,030 and not 1.03e+03."""
    return f"{number:,.0f}" if abs(number) >= 999.5 else f"{number:.3g}"


def usd_text(usd: float) -> str:
    if usd < 0:
        return f"-{usd_text(-usd)}"
    if usd >= 100 or (usd >= 10 and round(usd, 2) % 1 == 0) or usd == 0:
        return f"${usd:,.0f}"
    return f"${usd:.2f}" if usd >= 0.1 else f"${usd:.2g}"


def _size_factor(unit: str) -> float | None:
    match = re.fullmatch(r"([kmgtp]i?)?(?:b|bytes?)", unit.lower())
    return _PREFIXES[match[1] or ""] if match else None


def _bandwidth_factor(unit: str) -> float | None:
    match = re.fullmatch(r"([kmgtp]i?)?(b|bits?|bytes?)\s*(/\s*s|/\s*sec|ps)", unit, re.IGNORECASE)
    if match is None:
        return None
    if match[2] == "b" and (match[1] or "").islower() and match[3] != "ps":
        raise ValueError(f"'{unit}' could be bytes or bits; write GB/s for bytes or Gb/s for bits")
    bits = match[2] == "b" or match[2].lower().startswith("bit") or match[3] == "PS"
    return _PREFIXES[(match[1] or "").lower()] / (8 if bits else 1)


def _flops_factor(unit: str) -> float | None:
    match = re.fullmatch(r"([kmgtp])?(?:fl)?op(?:s|/s|s/s)", unit.lower())
    return _DECIMAL[match[1] or ""] if match else None


_FACTORS: dict[str, Callable[[str], float | None]] = {
    "size": _size_factor,
    "bandwidth": _bandwidth_factor,
    "compute rate": _flops_factor,
    "duration": lambda unit: _SECONDS.get(unit.lower() or "s"),
}


@dataclass(frozen=True)
class Dimension:
    """One kind of quantity: how it is read, and how it is written so that it reads back exactly."""

    name: str
    example: str
    spellings: tuple[str, ...]  # largest first

    def parse(self, value: object) -> float:
        if isinstance(value, str) and value.strip().lower() == UNLIMITED:
            return math.inf
        if isinstance(value, str) and not _QUANTITY.fullmatch(value.strip()):
            raise ValueError(
                f"expected a {self.name} such as {self.example}, found {quoted(value)}"
            )
        number, unit = split_quantity(value)
        factor = _FACTORS[self.name](unit)
        if factor is None:
            if number == 0 and not unit:
                return 0.0
            fault = f"has the unknown unit '{unit}'" if unit else "has no unit"
            raise ValueError(f"{quoted(value)} {fault}; write a {self.name} such as {self.example}")
        # Without the product's rounding.
        return number if factor == 1 else float(f"{number * factor:.15g}")

    @lru_cache(maxsize=1024)  # noqa: B019 - there are only four dimensions, and they last
    def exact(self, amount: float) -> str:
        if math.isinf(amount):
            return UNLIMITED
        scaled = [(amount / self.parse(f"1 {unit}"), unit) for unit in self.spellings]
        texts = [f"{number:.6g} {unit}" for number, unit in scaled if 1 <= number < 1e6]
        texts += [
            f"{number!r} {unit}".replace(".0 ", " ")
            for number, unit in scaled
            if self.parse(f"1 {unit}") == 1
        ]
        return min(
            (text for text in texts if self.parse(text) == amount),
            key=lambda text: len(text.split()[0]),
        )

    def short(self, amount: float) -> str:
        """Three significant digits, for people."""
        if math.isinf(amount):
            return UNLIMITED
        units = [unit for unit in self.spellings if "iB" not in unit]
        if amount == 0:
            return f"0 {next(unit for unit in units if self.parse(f'1 {unit}') == 1)}"
        unit = next((u for u in units if abs(amount) >= 0.9995 * self.parse(f"1 {u}")), units[-1])
        return f"{three_digits(amount / self.parse(f'1 {unit}'))} {unit}"


SIZE = Dimension("size", "80 GB or 1 TiB", ("PB", "TB", "GB", "GiB", "MB", "MiB", "kB", "B"))
BANDWIDTH = Dimension("bandwidth", "50 GB/s or 400 Gb/s", ("TB/s", "GB/s", "MB/s", "kB/s", "B/s"))
COMPUTE = Dimension("compute rate", "989 TFLOP/s", ("TFLOP/s", "GFLOP/s", "FLOP/s"))
DURATION = Dimension("duration", "500 ms or 2 s", ("s", "ms", "us"))
