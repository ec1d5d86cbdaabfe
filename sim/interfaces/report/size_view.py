"""The view of `size`: each model's KV size, its formula and the memory ledger."""

from typing import Any

from sim.interfaces.report.view import Table, View, number, size

_GIB = 2**30


def size_view(models: list[dict[str, Any]]) -> View:
    """`models` is the list of that name in the JSON."""
    first = models[0]
    headline = (
        f"{first['tokens']:,} tokens of {first['name']} take {size(first['kv_bytes'])} of KV, "
        f"{first['times_text']:,.0f} times their text (at 4 bytes a token)."
    )
    formulas = [
        f"{model['name']}: {' + '.join(model['formula'])} = {model['kv_bytes']:,} B"
        for model in models
    ]
    view = View(headline, [_models_table(models)], formulas)
    if "ledger" in first:
        view.tables.append(_ledger_table(models))
        view.points += _kv_copy_notes(models)
    return view


def _models_table(models: list[dict[str, Any]]) -> Table:
    rows = [
        [
            model["name"],
            size(model["kv_bytes_per_token"]),
            size(model["kv_bytes"]),
            f"{model['times_text']:,.0f}x",
            f"{number(model['parameters'] / 1e9)} B",
            f"{number(model['active_parameters'] / 1e9)} B",
            size(model["weight_bytes"]),
        ]
        for model in models
    ]
    header = ["model", "growth/token", "KV", "vs text", "parameters", "active", "weights"]
    return Table(header, rows)


def _ledger_table(models: list[dict[str, Any]]) -> Table:
    """Return what takes up each accelerator's memory, with a column for each model."""
    first = models[0]
    labels = [
        "HBM",
        f"usable (utilization {first['ledger']['memory_utilization']:g})",
        "less weights",
        "less activation reserve",
        "= KV memory",
        "accelerators a replica",
        "tokens a replica",
        f"conversations of {first['tokens']:,}",
    ]
    columns = [_ledger_column(model) for model in models]
    rows = [list(row) for row in zip(labels, *columns, strict=True)]
    model_names = [model["name"] for model in models]
    return Table([f"each {first['ledger']['hardware']}", *model_names], rows)


def _ledger_column(model: dict[str, Any]) -> list[str]:
    ledger = model["ledger"]
    size_keys = ("hbm_bytes", "usable_bytes", "weight_bytes", "reserve_bytes", "kv_bytes")
    sizes = [f"{ledger[key] / _GIB:,.2f} GiB" for key in size_keys]
    return [
        *sizes,
        str(ledger["accelerators"]),
        f"{model['kv_capacity_tokens']:,}",
        f"{model['conversations']:,}",
    ]


def _kv_copy_notes(models: list[dict[str, Any]]) -> list[str]:
    notes = []
    for model in models:
        copies = model["ledger"]["kv_copies"]
        if copies > 1:
            notes.append(
                f"{model['name']}: the ranks hold {number(copies)} copies of its KV; "
                "data-parallel attention (--data-parallel-attention) keeps one."
            )
    return notes
