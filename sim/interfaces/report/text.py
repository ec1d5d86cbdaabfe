"""Results as JSON, CSV and YAML, with users' text kept as text."""

import json
import math
import re
from typing import TYPE_CHECKING, Any

import yaml

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@]")


def plain(text: object) -> str:
    """With control characters spelled out, so that a name cannot steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def finite(value: Any) -> Any:
    """JSON has no infinity, so that becomes null."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(data: Any) -> str:
    return json.dumps(finite(data), indent=2, allow_nan=False) + "\n"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    # 1e3 is text to this writer and a number to the reader.
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "'" if re.fullmatch(r"[\d.eE+-]+", text) else None
    )


_Dumper.add_representer(str, _text)


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return "'" + plain(value) if _FORMULA.match(value) else plain(value)


def to_csv(table: "pd.DataFrame") -> str:
    table = table.rename(columns=_cell)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(
            {value: _cell(value) for value in table[name].dropna().unique()}
        )
    return str(table.to_csv(index=False, lineterminator="\n", float_format="%.12g"))
