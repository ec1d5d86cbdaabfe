"""Complete the rows of published benchmark tables with facts that their columns leave out.

The facts are rules in `catalog/studies/tables`. A rule matches rows by regular expressions, and
then fills in columns, corrects them, overrides the scenario, or skips the row.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from sim.inputs.files.records import Record, field_name, normalized
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.fields import Spec


class _Rule(Spec):
    why: str
    # A pattern for each column. The key `file` matches the name of the table's file.
    where: dict[str, str] = Field(min_length=1)
    assume: dict[str, Any] = Field(default_factory=dict)  # for columns that the row leaves open
    replace: dict[str, Any] = Field(default_factory=dict)  # for columns, whatever the row says
    overrides: dict[str, Any] = Field(default_factory=dict, alias="set")  # of the scenario
    skip: bool = False  # for a row whose set-up cannot be simulated

    def applies_to(self, row: Record) -> bool:
        return all(
            re.fullmatch(pattern, str(row.get(column) or ""), re.IGNORECASE)
            for column, pattern in normalized(self.where).items()
        )


class _Table(Spec):
    published: str
    rules: tuple[_Rule, ...]


class AnnotatedRow(NamedTuple):
    row: Record
    overrides: dict[str, Any]  # of the row's scenario


@cache
def _all_rules() -> list[_Rule]:
    folder = catalog.shipped_folder(catalog.VALIDATION) / "tables"
    rules: list[_Rule] = []
    for path in sorted(folder.glob("*.yaml")):
        document = Document.read(path)
        rules += document.validate(_Table, document.data).rules
    return rules


def is_stated(row: Record, column: str) -> bool:
    """Return whether the row has a real value in this column."""
    value = str(row.get(field_name(column)) or "")
    return value.lower() not in ("", "unknown", "default")


def apply_rules(row: Record, path: Path) -> AnnotatedRow | None:
    """Apply the matching rules in their order. Return None if one of them skips the row."""
    row = row | {"file": path.stem}
    overrides: dict[str, Any] = {}
    for rule in _all_rules():
        if not rule.applies_to(row):
            continue
        if rule.skip:
            return None
        for column, value in normalized(rule.assume).items():
            if not is_stated(row, column):
                row[column] = value
        row |= normalized(rule.replace)
        overrides |= rule.overrides
    return AnnotatedRow(row, overrides)
