"""Unvalidated YAML data that remembers where each key came from, so that errors can name a line."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sim.errors import BadKey, InputError, KeyPath, quoted
from sim.inputs.files.text import read_text
from sim.inputs.files.yaml_reader import MAX_YAML_BYTES, normal_key, parse_yaml
from sim.inputs.spec.fields import Spec
from sim.inputs.spec.override_paths import as_mapping, split_dotted_path

SpecT = TypeVar("SpecT", bound=Spec)

_EXPECTED_BY_PYDANTIC_ERROR = {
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
    """The data of a YAML file, or of one part of it, before it is validated as a spec."""

    data: Any
    name: str  # what errors call the document, usually its path
    folder: Path  # relative paths in the data start from this folder
    # Where each key was set, such as "s.yaml, line 3". The key paths start at the top of the file.
    places: dict[KeyPath, str] = field(default_factory=dict)
    prefix: KeyPath = ()  # the path from the top of the file to `data`

    @classmethod
    def read(cls, path: Path) -> "Document":
        text = read_text(path, MAX_YAML_BYTES)
        return cls.parse(text, str(path), path.absolute().parent)

    @classmethod
    def parse(cls, text: str, name: str, folder: Path) -> "Document":
        data, lines = parse_yaml(text, name)
        if not isinstance(data, dict):
            content = "an empty file" if data is None else quoted(data)
            raise InputError(f"{name}, line 1: expected lines of 'key: value', found {content}")
        places = {path: f"{name}, line {line}" for path, line in lines.items()}
        return cls(data, name, folder, places)

    def child(self, key: str) -> "Document":
        """Return the value of `key` as a document."""
        return self.part((key,), self.data.get(key))

    def part(self, path: KeyPath, data: Any) -> "Document":
        """Return a document that holds `data`, and reports its errors at `path` in this one."""
        return Document(data, self.name, self.folder, self.places, (*self.prefix, *path))

    def as_root(self) -> "Document":
        """Return this part as a whole document, whose key paths start here."""
        depth = len(self.prefix)
        places = {
            path[depth:]: place
            for path, place in self.places.items()
            if path[:depth] == self.prefix
        }
        return Document(self.data, self.name, self.folder, places)

    def error(self, path: KeyPath, problem: str) -> InputError:
        """Return an error that names the file, the line and the key at `path`."""
        full_path = (*self.prefix, *path)
        place = self._place_of(full_path)
        dotted_path = _dotted(full_path)
        if full_path:
            error = InputError(f"{place}: {dotted_path}: {problem}")
        else:
            error = InputError(f"{place}: {problem}")
        error.key = dotted_path
        error.problem = problem
        return error

    def _place_of(self, full_path: KeyPath) -> str:
        """Return where a key was set. For a key that was left out, use its nearest parent."""
        while full_path and full_path not in self.places:
            full_path = full_path[:-1]
        return self.places.get(full_path, self.name)

    def validate(self, spec: type[SpecT], data: Any) -> SpecT:
        """Build a `spec` from `data`, or raise an `InputError` for the first bad key.

        `data` is this document's data, after the caller has filled in defaults and references.
        """
        try:
            return spec.model_validate(data)
        except ValidationError as failure:
            first_error = failure.errors()[0]
        raise self._input_error(first_error)

    def _input_error(self, details: ErrorDetails) -> InputError:
        # Pydantic adds a tag such as "kind=chat" to the path of a workload's keys.
        path = tuple(key for key in details["loc"] if not str(key).startswith("kind="))
        cause = details.get("ctx", {}).get("error")  # what one of our own validators raised
        if isinstance(cause, BadKey):
            return self.error((*path, *cause.path), str(cause))
        if cause is not None:
            return self.error(path, str(cause))
        if details["type"] == "missing":
            return self.error(path, "this key is required; add it")
        expected = _EXPECTED_BY_PYDANTIC_ERROR.get(details["type"])
        problem = f"expected {expected}" if expected else details["msg"].lower()
        return self.error(path, f"{problem}, found {quoted(details['input'])}")

    def overridden(self, overrides: Mapping[str, Any]) -> "Document":
        """Return a copy with values set at dotted paths. A value of `None` removes the key."""
        result = Document(copy.deepcopy(self.data), self.name, self.folder, dict(self.places))
        for dotted_path, value in overrides.items():
            is_numpy_scalar = hasattr(value, "item")
            if is_numpy_scalar:
                result._set(dotted_path, value.item())
            else:
                result._set(dotted_path, copy.deepcopy(value))
        return result

    def _set(self, dotted_path: str, value: Any) -> None:
        """Set one override in `data`, and record the override as the place of that key."""
        place = f"{self.name}, override {dotted_path}"
        *parent_words, last_word = split_dotted_path(dotted_path, self.data)

        # Walk down to the mapping or list that holds the last key, creating missing mappings.
        # A one-word section on the way is expanded: `hardware: h200` becomes `{base: h200}`.
        container = self.data
        path: KeyPath = ()
        for word in parent_words:
            key = _key_in(container, word, path, place)
            path = (*path, key)
            child = container[key] if isinstance(container, list) else container.get(key)
            if child is None:
                self.places[path] = place
            container[key] = as_mapping(child, path)
            container = container[key]

        key = _key_in(container, last_word, path, place)
        if value is None and isinstance(container, dict):
            container.pop(key, None)
        else:
            container[key] = value
        self._replace_places((*path, key), place)

    def _replace_places(self, path: KeyPath, place: str) -> None:
        """Record that the key at `path`, with everything under it, now comes from `place`."""
        for known_path in list(self.places):
            if known_path[: len(path)] == path:
                del self.places[known_path]
        self.places[path] = place


def _key_in(container: Any, word: str, path: KeyPath, place: str) -> Any:
    """Return one word of an override's path as a key or an index of the container at `path`."""
    if isinstance(container, list) and word.isdecimal() and int(word) < len(container):
        return int(word)
    if isinstance(container, dict) and word:
        return normal_key(word, path)
    raise InputError(f"{place}: '{_dotted(path)}' has no entry {quoted(word)}")


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def parse_assignment(text: str) -> tuple[str, Any]:
    """Split an override such as `workload.rate=4` into its path and its value, which is YAML."""
    path, equals_sign, value_text = text.partition("=")
    if not equals_sign or not path.strip():
        raise InputError(f"{quoted(text)}: expected path.to.key=value, such as workload.rate=4")
    value, _ = parse_yaml(value_text, f"the value for {path}", at=tuple(path.split(".")))
    return path.strip(), value
