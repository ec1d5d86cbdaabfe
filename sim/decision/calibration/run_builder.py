"""Build the scenario and the `MeasuredRun` for a row of a measurement file, in any format.

The keys of a row are normalized by `field_name`, so the column `model_id` is `row["modelid"]`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sim.decision.calibration.measured import MeasuredRun
from sim.decision.calibration.table_rules import is_stated
from sim.errors import BadKey, InputError
from sim.inputs.deploy.hub_names import catalog_model, weight_dtype_in
from sim.inputs.files.records import Record, Records, field_name
from sim.inputs.spec import catalog
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.scenario import Scenario, load_scenario
from sim.inputs.workload.build import build_workload

NumberedRow = tuple[int, Record]  # a row, after its line number in the file

# These columns have the same names as the keys of `serving` that they set.
_SERVING_COLUMNS = (
    "tensor_parallel",
    "weight_dtype",
    "kv_dtype",
    "max_num_seqs",
    "max_num_batched_tokens",
)
_MIN_NOISE = 0.001  # a fit divides each error by its run's noise


@dataclass(frozen=True)
class Setup:
    """What the user adds to a measurement file with `--model`, `--hardware` and `--set`.

    If a table has rows for several accelerators, `hardware` also selects the rows to read.
    """

    model: str | None = None
    hardware: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Setup":
        """Add more overrides, over which the user's own take precedence."""
        return replace(self, overrides={**defaults, **self.overrides})


def build_scenario(
    records: Records, row: Record, setup: Setup, serving: dict[str, Any], workload: dict[str, Any]
) -> Scenario:
    """Return the scenario that reproduces a row, given its `serving` and `workload` keys."""
    model = setup.model or row.get("model")
    if not model:
        model = _guess_model(records, hub_name=row.get("modelid"))
    hardware = setup.hardware or row.get("hardware")
    if not hardware:
        hardware = _guess_from_file_name(records, catalog.HARDWARE, option="hardware")
    policy = "hbm" if workload.get("prefix_tokens") else "recompute"
    data = {
        "model": model,
        "hardware": hardware,
        # This router spreads a benchmark's clients evenly over the replicas.
        "serving": {"routing": "prefix_aware"} | _with_serving_columns(serving, row),
        "workload": {"kind": "shared_prefix", "prefix_tokens": 0, **workload},
        "policies": [policy],
        "warmup": 0,
    }
    try:
        return load_scenario(data, setup.overrides)
    except InputError as error:
        raise records.error(re.sub(r"^scenario[:,] ", "", str(error))) from None


def _with_serving_columns(serving: dict[str, Any], row: Record) -> dict[str, Any]:
    serving = dict(serving)
    for column in _SERVING_COLUMNS:
        if column == "tensor_parallel" and serving.get("data_parallel_attention"):
            continue  # the caller has counted the ranks of all attention groups together
        if is_stated(row, column):
            serving[column] = row[field_name(column)]
    weight_dtype = weight_dtype_in(str(row.get("modelid") or ""))
    if weight_dtype:
        serving.setdefault("weight_dtype", weight_dtype)
    return serving


def _guess_model(records: Records, hub_name: Any) -> str:
    """Return the catalog model that a Hugging Face name, or else the file's name, points to."""
    if not hub_name:
        return _guess_from_file_name(records, catalog.MODELS, option="model")
    model = catalog_model(str(hub_name))
    if model:
        return model
    text = field_name(str(hub_name))
    matches = [name for name in catalog.names(catalog.MODELS) if field_name(name) in text]
    return _only_match(records, matches, option="model")


def _guess_from_file_name(records: Records, kind: str, option: str) -> str:
    """Return the catalog entry of this `kind` that the file's name has, in full or abbreviated."""
    text = field_name(records.path.stem)
    names = catalog.names(kind)
    matches = [name for name in names if field_name(name) in text]
    if not matches:
        matches = [name for name in names if _abbreviation(name) in text]
    return _only_match(records, matches, option)


def _only_match(records: Records, matches: list[str], option: str) -> str:
    """Return the single match, or else tell the user which command-line `option` to give."""
    if len(matches) != 1:
        raise records.error(
            f"the file does not say which catalog {option} ran; name it with --{option}"
        )
    return matches[0]


def _abbreviation(catalog_name: str) -> str:
    """Return a name as file names often have it: `llama8b` for `llama-3.1-8b`."""
    words = catalog_name.split("-")
    return words[0] + words[-1]


def build_run(
    records: Records,
    scenario: Scenario,
    row: Record,
    ttft_column: str | None,
    tpot_column: str | None,
) -> MeasuredRun:
    """Return a run with the latencies in these columns. None means that one was not measured."""
    ttft_s = _latency_s(records, row, ttft_column)
    tpot_s = _latency_s(records, row, tpot_column)
    if ttft_s == 0 or tpot_s == 0:
        raise records.error("a latency must be above zero; remove a run that failed")
    try:
        workload = build_workload(scenario.workload, scenario.seed)
    except BadKey as error:
        raise records.error(str(error)) from None
    return MeasuredRun(f"{records.path}, line {records.line}", scenario, workload, ttft_s, tpot_s)


def _latency_s(records: Records, row: Record, ms_column: str | None) -> float | None:
    if ms_column is None:
        return None
    return records.number(row, ms_column) / 1e3


def apply_noise_column(records: Records, row: Record, run: MeasuredRun) -> None:
    if is_stated(row, "noise"):
        run.noise = max(records.number(row, "noise"), _MIN_NOISE)


def request_lengths(records: Records, row: Record) -> tuple[int, int]:
    """Return the prompt tokens and the output tokens of one request."""
    prompt_tokens = records.count(row, "input_tokens")
    output_tokens = records.count(row, "output_tokens")
    if not (0 < prompt_tokens <= MAX_TOKENS and 0 < output_tokens <= MAX_TOKENS):
        raise records.error(
            f"a request has 1 to {MAX_TOKENS:,} input and output tokens; remove one that failed"
        )
    return prompt_tokens, output_tokens
