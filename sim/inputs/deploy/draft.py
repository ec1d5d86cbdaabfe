"""A scenario in the making, in which each value knows where it came from."""

import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from sim.errors import InputError
from sim.inputs.deploy.flags import Given
from sim.inputs.spec.scenario import Scenario, load_scenario
from sim.units import parse_count, parse_number

ASSUMED = "assumed"
_ORDER = (
    "unread",
    "model",
    "hardware",
    "serving",
    "cache",
    "workload",
    "policies",
    "slo",
    "warmup",
    "observed",
    "deployed",
)


class Settings:
    """Flags or variables.

    Each is taken once, so that those which are left are the ones that were ignored.
    """

    def __init__(self, given: dict[str, Given]) -> None:
        self._given = dict(given)

    def take(self, name: str, parse: Callable[[str], Any] | None = None) -> Given | None:
        given = self._given.pop(name, None)
        if given is None or parse is None:
            return given
        if "$" in str(given.value):
            raise InputError(
                f"{given.source}: its value is a variable that the file does not set; write the "
                "value in"
            )
        try:
            return given._replace(value=parse(str(given.value)))
        except ValueError:  # the value is not quoted, in case a secret has slipped into its place
            raise InputError(
                f"{given.source}: its value is not {_EXPECTED[parse]}; correct it"
            ) from None

    def is_on(self, name: str) -> Given | None:
        given = self.take(name, switch)
        return given if given and given.value else None

    def update(self, given: dict[str, Given]) -> None:
        self._given |= given

    def rest(self) -> dict[str, Given]:
        return self._given


def switch(text: str) -> bool:
    if text.lower() not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise ValueError(text)
    return text.lower() in ("true", "1", "yes", "on")


def count(text: str) -> int:
    """vLLM reads 8k as 8,000 and 8K as 8,192."""
    return parse_count(text + "i" if text[-1:] in ("K", "M", "G", "T") else text)


_EXPECTED: dict[Any, str] = {
    switch: "true or false",
    count: "a whole number",
    parse_number: "a number",
}


class Draft:
    def __init__(self) -> None:
        self.values: dict[str, Given] = {}  # by dotted path
        self.assumed: list[str] = []

    def set(
        self, path: str, given: Given | None, convert: Callable[[Any], Any] = lambda value: value
    ) -> None:
        if given is not None:
            self.values[path] = given._replace(value=convert(given.value))

    def assume(self, path: str, value: Any, why: str) -> None:
        self.values[path] = Given(value, ASSUMED)
        self.assumed.append(why)

    def get(self, path: str, default: Any = None) -> Any:
        return self.values[path].value if path in self.values else default

    def scenario(self) -> Scenario:
        """Return what has been set so far, with a stand-in for a workload that has not."""
        stand_in = (
            {}
            if "workload.kind" in self.values
            else {"workload": {"kind": "shared_prefix", "prefix_tokens": 1, "rate": 1}}
        )
        try:
            return load_scenario(
                stand_in, {path: given.value for path, given in self.values.items()}
            )
        except InputError as error:
            problem = str(error).split(": ", 1)[1]
            source = next(
                (given.source for path, given in self.values.items() if problem.startswith(path)),
                ASSUMED,
            )
            raise InputError(problem if source == ASSUMED else f"{source}: {problem}") from None

    def text(self, sections: dict[str, list[str]]) -> str:
        """Return the scenario as YAML, headed by the `sections` as comments."""
        lines = []
        for title, points in sections.items():
            lines += [f"# {title}"] if points else []
            for point in points:
                lines += textwrap.wrap(
                    _printable(point), 118, initial_indent="# - ", subsequent_indent="#   "
                )
        tree: dict[str, Any] = {}
        for path in sorted(self.values, key=lambda path: _ORDER.index(path.partition(".")[0])):
            *parents, key = path.split(".")
            holder = tree
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[key] = self.values[path]
        return "\n".join([*lines, "version: 1", *_lines(tree, "")]) + "\n"


def _lines(tree: dict[str, Any], indent: str) -> Iterator[str]:
    for key, node in tree.items():
        if not isinstance(node, Given):
            yield f"{indent}{key}:"
            yield from _lines(node, indent + "  ")
        elif isinstance(node.value, list):
            yield f"{indent}{key}:  # {_printable(node.source)}"
            yield from (f"{indent}  - {_inline(item)}" for item in node.value)
        else:
            yield f"{indent}{key}: {_inline(node.value)}  # {_printable(node.source)}"


def _inline(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=10**9).strip()[
        1:-1
    ]


def _printable(text: str) -> str:
    """A line break in a name would end its comment."""
    return "".join(character if character.isprintable() else " " for character in text)
