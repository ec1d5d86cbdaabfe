"""Data on its way to becoming a spec, with the place that each key came from."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from sim.errors import BadKey, InputError, KeyPath, quoted
from sim.inputs.files.text import read_text
from sim.inputs.files.yaml_reader import MAX_YAML_BYTES, normal_key, parse_yaml
from sim.inputs.spec.fields import Spec

S = TypeVar("S", bound=Spec)

_EXPECTED = {
    "model_type": "a mapping of keys to values",
    "model_attributes_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "tuple_type": "a list such as [a, b]",
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


@dataclass
class Document:
    data: Any
    name: str
    folder: Path  # what relative paths start from
    places: dict[KeyPath, str] = field(default_factory=dict)
    prefix: KeyPath = ()  # where `data` stands in its file

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls.parse(read_text(path, MAX_YAML_BYTES), str(path), path.absolute().parent)

    @classmethod
    def parse(cls, text: str, name: str, folder: Path) -> "Document":
        data, lines = parse_yaml(text, name)
        if not isinstance(data, dict):
            found = "an empty file" if data is None else quoted(data)
            raise InputError(f"{name}, line 1: expected lines of 'key: value', found {found}")
        return cls(data, name, folder, {key: f"{name}, line {line}" for key, line in lines.items()})

    def child(self, key: str) -> "Document":
        return self.part((key,), self.data.get(key))

    def part(self, path: KeyPath, data: Any) -> "Document":
        return Document(data, self.name, self.folder, self.places, (*self.prefix, *path))

    def error(self, path: KeyPath, problem: str) -> InputError:
        path = (*self.prefix, *path)
        known = (self.places[path[:n]] for n in range(len(path), -1, -1) if path[:n] in self.places)
        place, key = next(known, self.name), ".".join(map(str, path))
        error = InputError(f"{place}: {key}: {problem}" if path else f"{place}: {problem}")
        error.key, error.problem = key, problem
        return error

    def validate(self, spec: type[S], data: Any) -> S:
        """`data`, which is this document's own with defaults and references filled in, as a
        `spec`.
        """
        try:
            return spec.model_validate(data)
        except ValidationError as failure:
            first = failure.errors()[0]
        path = _without_union_tags(first["loc"])
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, BadKey):
            raise self.error((*path, *cause.path), str(cause))
        if cause is not None:
            raise self.error(path, str(cause))
        if first["type"] == "missing":
            raise self.error(path, "this key is required; add it")
        expected = _EXPECTED.get(first["type"])
        problem = f"expected {expected}" if expected else first["msg"].lower()
        raise self.error(path, f"{problem}, found {quoted(first['input'])}")

    def overridden(self, overrides: Mapping[str, Any]) -> "Document":
        """A copy with values set at dotted paths. `None` removes a key."""
        result = Document(copy.deepcopy(self.data), self.name, self.folder, dict(self.places))
        for dotted, value in overrides.items():
            result._set(dotted, value.item() if hasattr(value, "item") else copy.deepcopy(value))
        return result

    def _words(self, dotted: str) -> list[str]:
        """Split a path at its dots, except those in the name of a tier that exists, such as
        `cxl2.0`.
        """
        policies = self.data.get("policies")
        holders = [self.data, *(policies if isinstance(policies, list) else [])]
        caches = [holder.get("cache") for holder in holders if isinstance(holder, dict)]
        tiers = [cache.get("tiers") for cache in caches if isinstance(cache, dict)]
        names = [str(name) for each in tiers if isinstance(each, dict) for name in each]
        before, marker, after = dotted.partition("tiers.")
        name = max(
            (name for name in names if f"{after}.".startswith(f"{name}.")), key=len, default=None
        )
        if not marker or name is None:
            return dotted.split(".")
        return [*f"{before}tiers".split("."), name, *after.removeprefix(name).split(".")[1:]]

    def _set(self, dotted: str, value: Any) -> None:
        words = self._words(dotted)
        place = f"{self.name}, override {dotted}"
        holder = self.data
        path: KeyPath = ()
        for word in words:
            key: str | int = normal_key(word, path)
            if isinstance(holder, list) and word.isdecimal() and int(word) < len(holder):
                key = int(word)
            elif not isinstance(holder, dict) or not word:
                raise InputError(
                    f"{place}: '{'.'.join(map(str, path))}' has no entry {quoted(word)}"
                )
            path = (*path, key)
            if len(path) < len(words):
                inner = holder[key] if isinstance(key, int) else holder.get(key)
                if inner is None:
                    self.places[path] = place
                holder[key] = _as_mapping(inner, path)
                holder = holder[key]
        if value is None and isinstance(holder, dict):
            holder.pop(path[-1], None)
        else:
            holder[path[-1]] = value
        self.places = {key: at for key, at in self.places.items() if key[: len(path)] != path}
        self.places[path] = place


_WITH_BASES = (("model",), ("hardware",), ("serving", "engine"), ("workload", "profile"))
# A `base` of None stands for the default.
_BASED_ON_DEFAULTS = (("serving", "engine"), ("cache", "connector"))


def _as_mapping(value: Any, path: KeyPath) -> Any:
    """Open up a short form, so that `hardware.hbm.capacity=...` works on `hardware: h100-sxm`."""
    if isinstance(value, str) and (
        path in _WITH_BASES or path[-2:] == ("cache", "connector") or path[-2:-1] == ("tiers",)
    ):
        return {"base": value}
    if isinstance(value, str) and (
        path[:-1] == ("policies",) or path[-1] in ("routing", "eviction", "rule")
    ):
        return {"kind": value}
    if value is None and path in _BASED_ON_DEFAULTS:
        return {"base": None}
    return {} if value is None else value


def or_default(reference: Any, default: str) -> Any:
    """Put the name `default` in place of a missing reference, or of the base that an override has
    left open.
    """
    if isinstance(reference, dict) and reference.get("base", default) is None:
        return reference | {"base": default}
    return default if reference is None else reference


def _without_union_tags(location: KeyPath) -> KeyPath:
    return tuple(key for key in location if not str(key).startswith("kind="))


def parse_assignment(text: str) -> tuple[str, Any]:
    """The path and value of `path.to.key=value`. The value is YAML."""
    path, equals, value = text.partition("=")
    if not equals or not path.strip():
        raise InputError(f"{quoted(text)}: expected path.to.key=value, such as workload.rate=4")
    return path.strip(), parse_yaml(value, f"the value for {path}", tuple(path.split(".")))[0]
