"""What is known about the rows of published tables beyond their columns.

The rules are files in `catalog/studies/tables`.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from sim.inputs.files.records import Record, normalized
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.fields import Spec


class _Rule(Spec):
    why: str
    # A pattern for each column, or for the name of the `file`.
    where: dict[str, str] = Field(min_length=1)
    assume: dict[str, Any] = Field(default_factory=dict)  # columns that the row leaves open
    replace: dict[str, Any] = Field(default_factory=dict)
    changes: dict[str, Any] = Field(default_factory=dict, alias="set")  # to the scenario
    skip: bool = False

    def applies_to(self, row: Record) -> bool:
        patterns = normalized(self.where).items()
        return all(
            re.fullmatch(pattern, str(row.get(column) or ""), re.IGNORECASE)
            for column, pattern in patterns
        )


class _Table(Spec):
    published: str
    rules: tuple[_Rule, ...]


class Annotated(NamedTuple):
    row: Record
    changes: dict[str, Any]


@cache
def _rules() -> list[_Rule]:
    documents = map(
        Document.read, sorted((catalog.shelf(catalog.VALIDATION) / "tables").glob("*.yaml"))
    )
    return [
        rule for document in documents for rule in document.validate(_Table, document.data).rules
    ]


def stated(row: Record, key: str) -> bool:
    return str(row.get(key) or "").lower() not in ("", "unknown", "default")


def annotated(row: Record, path: Path) -> Annotated | None:
    """Apply the rules in their order. Return None for a row that cannot be expressed."""
    row, changes = row | {"file": path.stem}, dict[str, Any]()
    for rule in _rules():
        if not rule.applies_to(row):
            continue
        if rule.skip:
            return None
        row |= {
            column: value
            for column, value in normalized(rule.assume).items()
            if not stated(row, column)
        }
        row |= normalized(rule.replace)
        changes |= rule.changes
    return Annotated(row, changes)
