"""The record, in each folder, of the files that this program wrote there and of what they held."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter

from sim.interfaces.report.text import to_yaml

MANIFEST = ".kvworth-files.json"

Digests = dict[str, str]  # by file name


def digests(contents: Mapping[str, bytes]) -> Digests:
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


@dataclass(frozen=True)
class Manifest:
    # Summary.json, and the files that were written with it.
    result: Digests = field(default_factory=dict)
    others: Digests = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path) -> "Manifest":
        try:
            stored = TypeAdapter(cls).validate_json((folder / MANIFEST).read_bytes())
        except FileNotFoundError:
            return cls(_unrecorded_result(folder))
        except ValueError:
            return cls()
        # A folder may come from someone else, and its manifest must name nothing outside it.
        result = {name: digest for name, digest in stored.result.items() if Path(name).name == name}
        return cls(result, stored.others)

    @property
    def files(self) -> Digests:
        return self.others | self.result

    def is_unchanged(self, path: Path) -> bool:
        recorded = {self.result.get(path.name), self.others.get(path.name)} - {None}
        if not recorded or path.is_symlink() or not path.is_file():
            return False
        return digests({path.name: path.read_bytes()})[path.name] in recorded

    def to_bytes(self) -> bytes:
        return json.dumps({"result": self.result, "others": self.others}, indent=2).encode()


# A result of format 1 may have no manifest. Two names in its summary tell its command, and so its
# other files.
_REPORT = (
    r"(cheapest|load_curves|plan|sweep(_\d+)?|tier_sizes|timelines|tokens|ttft(_split)?)\.png"
    r"|report\.html"
)
_FILES_BY_NAMES = {
    ("axes", "max_num_batched_tokens"): rf"{_REPORT}|sweep\.csv",
    ("savings", "max_load_factor"): _REPORT,
    ("verdict", "tiers_worth_it"): rf"{_REPORT}|requests\.csv",
    ("models", "times_text"): r"size\.png",
    ("prefixes", "hbm_hit_s"): r"breakeven\.png",
    ("curve", "ideal_hit_rate"): r"hit_rate\.png",
    ("providers", "uncached_usd"): "",
    ("profiles", "undetermined"): r"(?!scenario\.)[\w-]+\.yaml",
    ("rows", "ttft_error"): r"(validate|caching)\.png",
    ("profile", "device"): r"probed\.yaml",
}
_WRITING_S = 1  # the files of one result are written within this time


def _unrecorded_result(folder: Path) -> Digests:
    """Return the files of a result without a manifest, as far as they can be told to be
    unchanged.
    """
    summary_path = folder / "summary.json"
    try:
        text = summary_path.read_text("utf-8")
        scenario = json.loads(text).get("scenario")
        names = next(
            files
            for keys, files in _FILES_BY_NAMES.items()
            if all(f'"{key}":' in text for key in keys)
        )
    except (OSError, ValueError, AttributeError, RecursionError, StopIteration):
        return {}
    written_s = summary_path.stat().st_mtime
    paths = [path for path in folder.iterdir() if re.fullmatch(names, path.name) and path.is_file()]
    paths = [path for path in paths if abs(path.stat().st_mtime - written_s) <= _WRITING_S]
    if _is_copy_of(scenario, folder / "scenario.yaml"):
        paths.append(folder / "scenario.yaml")
    return digests({path.name: path.read_bytes() for path in [summary_path, *paths]})


def _is_copy_of(scenario: Any, path: Path) -> bool:
    """A sweep's copy also has the values that it was given."""
    try:
        text = path.read_text("utf-8")
        written = yaml.safe_load(text)
        return bool(
            text == to_yaml(written) and written | {"sweep": None} == scenario | {"sweep": None}
        )
    except (OSError, ValueError, TypeError, RecursionError, yaml.YAMLError):
        return False
