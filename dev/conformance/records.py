"""Read and write the recordings of what the real products did in each case.

The recordings let the tests check kvworth without installing the products.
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
_CONNECTOR_COSTS = (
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
    # The fitted constants that the case ran with, as scenario overrides. Replaying with them keeps
    # the record valid after a refit.
    constants: Data
    prompt_tokens: int

    @classmethod
    def of(cls, scenario: Scenario, served: Served) -> "Record":
        served.ttft_s = [round(seconds, 5) for seconds in served.ttft_s]
        constants: Data = {"hardware": scenario.hardware.to_dict()}
        if scenario.cache.connector:
            connector = scenario.cache.connector.to_dict()
            constants |= {f"cache.connector.{key}": connector[key] for key in _CONNECTOR_COSTS}
        return cls(served, constants, _prompt_tokens(scenario))


def _prompt_tokens(scenario: Scenario) -> int:
    return sum(request.prompt_tokens for request in requests_of(scenario))


def write(product: str, release: str, records: dict[str, Record]) -> None:
    cases = {name: asdict(record) for name, record in records.items()}
    text = json.dumps({"release": release, "cases": cases})
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{product}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


@cache
def _read(product: str) -> Data:
    data: Data = json.loads(gzip.decompress((FOLDER / f"{product}.json.gz").read_bytes()))
    return data


def release(product: str) -> str:
    return str(_read(product)["release"])


def constants(product: str, name: str) -> Data:
    """Return the constants that a case was recorded with.

    For a new case the result is empty, so the case runs with the shipped constants.
    """
    overrides: Data = _read(product)["cases"].get(name, {}).get("constants", {})
    return overrides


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
