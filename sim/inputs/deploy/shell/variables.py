"""A script's variables, of which some cannot be known."""

import re
from dataclasses import dataclass, field

_UNKNOWN = re.compile("\ue000(.*?)\ue001")


def unknown(what: str) -> str:
    """Return what stands in a word for text that the script does not give, such as that of `$HOME`
    or `$(nproc)`.
    """
    return f"\ue000{what}\ue001"


def unknowns_in(text: str) -> list[str]:
    return _UNKNOWN.findall(text)


def split_at_unknowns(text: str) -> list[str]:
    """Return known and unknown parts in turn.

    The first and the last are known, and may be empty.
    """
    return _UNKNOWN.split(text)


def without_unknowns(text: str) -> str:
    return _UNKNOWN.sub("", text)


@dataclass
class Variables:
    # A scalar is an array of one. None is unset.
    values: dict[str, list[str] | None] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    # Why a variable may have another value.
    doubts: dict[str, set[str]] = field(default_factory=dict)
    # Of the function that runs. Those of the script itself are unknown.
    arguments: list[str] | None = None

    @classmethod
    def of(cls, environment: dict[str, str]) -> "Variables":
        return cls({name: [value] for name, value in environment.items()}, set(environment))

    def copy(self) -> "Variables":
        return Variables(dict(self.values), set(self.exported), dict(self.doubts), self.arguments)

    def is_known(self, name: str) -> bool:
        """Any variable that the script has not touched may come from outside it."""
        return self.arguments is not None if _is_argument(name) else name in self.values

    def items(self, name: str) -> list[str] | None:
        if not _is_argument(name):
            return self.values.get(name)
        arguments = self.arguments or []
        if name.isdecimal():
            return arguments[int(name) - 1 : int(name)] or None
        return [str(len(arguments))] if name == "#" else arguments or None

    def scalars(self) -> dict[str, str]:
        return {name: items[0] for name, items in self.values.items() if items}

    def environment(self) -> dict[str, str]:
        return {name: value for name, value in self.scalars().items() if name in self.exported}

    def doubt(self, name: str, reasons: set[str]) -> None:
        self.doubts[name] = self.doubts.get(name, set()) | reasons


def _is_argument(name: str) -> bool:
    return name in ("@", "*", "#") or (name.isdecimal() and name != "0")
