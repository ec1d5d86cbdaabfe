"""What the real products did with each case, kept so that kvworth can be checked against it without
them.
"""

import gzip
import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from dev.conformance.cases import CASES, Data
from dev.conformance.compare import Comparison, compare
from dev.conformance.traffic import Served, requests_of
from sim.inputs.spec.scenario import Scenario

FOLDER = Path(__file__).parent / "recorded"
_COSTS = (
    "lookup_time_per_token",
    "load_time",
    "piece_time",
    "load_share",
    "store_share",
    "store_stall",
)


@dataclass(frozen=True)
class Record:
    served: Served
    # The fitted times that it ran with, as overrides, so that a new fit does not outdate it.
    constants: Data
    prompt_tokens: int

    @classmethod
    def of(cls, scenario: Scenario, served: Served) -> "Record":
        served.ttft_s = [round(seconds, 5) for seconds in served.ttft_s]
        constants: Data = {"hardware": scenario.hardware.to_dict()}
        if scenario.cache.connector:
            constants |= {
                f"cache.connector.{key}": scenario.cache.connector.to_dict()[key] for key in _COSTS
            }
        return cls(served, constants, _prompt_tokens(scenario))


def _prompt_tokens(scenario: Scenario) -> int:
    return sum(request.prompt_tokens for request in requests_of(scenario))


def write(product: str, release: str, records: dict[str, Record]) -> None:
    text = json.dumps(
        {"release": release, "cases": {name: asdict(record) for name, record in records.items()}}
    )
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{product}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


@cache
def _read(product: str) -> Data:
    data: Data = json.loads(gzip.decompress((FOLDER / f"{product}.json.gz").read_bytes()))
    return data


def release(product: str) -> str:
    return str(_read(product)["release"])


def constants(product: str, name: str) -> Data:
    """Return those that a case was recorded with.

    A new case has none, and gets the shipped ones.
    """
    found: Data = _read(product)["cases"].get(name, {}).get("constants", {})
    return found


def recorded_comparison(product: str, name: str, changes: Data | None = None) -> Comparison:
    """Run a case in kvworth, with any `changes`, and compare it with the record."""
    record = _read(product)["cases"][name]
    scenario = CASES[product][name].scenario(record["constants"] | (changes or {}))
    if _prompt_tokens(scenario) != record["prompt_tokens"]:
        raise RuntimeError(
            f"the case '{name}' no longer has the requests that were recorded; run `make "
            "conformance`"
        )
    return compare(scenario, Served(**record["served"]))
