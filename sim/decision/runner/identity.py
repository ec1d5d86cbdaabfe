"""What makes two runs the same: the scenario but for its prices, its files and plug-ins, and this
program.
"""

import hashlib
import json
import pickletools
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sim.decision.runner.shipping import dumps, files_at, input_paths
from sim.decision.runner.task import Task
from sim.errors import InputError
from sim.inputs.spec.plugins import Plugin
from sim.version import VERSION

_UNSIMULATED_KEYS = {
    "whole_nodes",
    "comes_with_node",
    "step",
    "min_capacity",
    "slowest_read_bandwidth",
    "source",
}
_LABELS = {"name", "description", "accelerator"}
_CLASS_TRACKING_ID = re.compile(r"[0-9a-f]{32}")  # cloudpickle draws one at random for each class


class Keys(NamedTuple):
    run: str
    traffic: str  # equal for runs that have the same requests


@cache
def program_version() -> str:
    """This changes with any edit of the source, so that a checkout never resumes from stale
    runs.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{VERSION}+{digest.hexdigest()[:12]}"


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None


def _plugin_digest(plugin: type[Plugin]) -> str:
    """Hash a plug-in as it is sent to workers, together with the files and modules that it refers
    to.
    """
    words = [
        repr(word) if not isinstance(word, str) else word
        for _, word, _ in pickletools.genops(dumps(plugin, [plugin]))
    ]
    named = {getattr(sys.modules.get(word), "__file__", None) or word for word in words}
    files = sorted(name for name in named if name.endswith(".py") and Path(name).is_file())
    return _hash(
        [
            [word for word in words if not _CLASS_TRACKING_ID.fullmatch(word)],
            [_file_digest(Path(f)) for f in files],
        ]
    )


class Identities:
    """Gives tasks their keys. Each file and plug-in is hashed once."""

    def __init__(self) -> None:
        self._files: dict[str, list[str]] = {}
        self._plugins: dict[type[Plugin], str] = {}

    def keys(self, task: Task) -> Keys:
        scenario = task.scenario
        data, paths = scenario.to_dict(), input_paths(scenario.workload)
        for path in set(paths) - self._files.keys():
            self._files[path] = [_file_digest(file) for file in files_at(path)]
        for plugin in set(scenario.plugins.values()) - self._plugins.keys():
            self._plugins[plugin] = _plugin_digest(plugin)
        traffic = _hash([data["workload"], data["seed"], [self._files[path] for path in paths]])
        plugins = {name: self._plugins[plugin] for name, plugin in scenario.plugins.items()}
        options = [value for key, value in vars(task).items() if key != "scenario"]
        return Keys(
            _hash([program_version(), _without_prices(data), traffic, plugins, options]), traffic
        )


def _without_prices(scenario: dict[str, Any]) -> dict[str, Any]:
    """Leave out what only the bill depends on, and the labels that change when a user sets a
    price.
    """

    def unpriced(section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        return {
            key: value
            for key, value in section.items()
            if key not in _UNSIMULATED_KEYS and not key.startswith("usd_")
        }

    hardware = {
        key: unpriced(section)
        for key, section in scenario["hardware"].items()
        if key not in _LABELS
    }
    tiers = {name: unpriced(tier) for name, tier in scenario["cache"]["tiers"].items()}
    # The confidence only chooses the machine, whose speeds are part of the task already.
    slo = scenario["slo"] | {"confidence": None}
    cache = scenario["cache"] | {"tiers": tiers}
    return scenario | {"hardware": hardware, "cache": cache, "slo": slo}
