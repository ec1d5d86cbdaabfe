"""The commands that answer without simulating."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sim
from sim.errors import InputError
from sim.interfaces.cli.common import (
    Hardware,
    Json,
    Model,
    Out,
    Plugins,
    Sets,
    counts,
    overrides,
    parsed,
    reference,
)
from sim.interfaces.cli.delivery import Delivery

if TYPE_CHECKING:
    from sim.interfaces.report.folder import Files

KvDtype = Annotated[
    str | None, typer.Option(help="bf16 (the default), fp16, fp8, int8, fp4 or int4.")
]


def size(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="Names, YAML, config.json or {base: ...}."),
    ],
    tokens: Annotated[str, typer.Option(metavar="N", help="The length of one sequence.")] = "8192",
    kv_dtype: KvDtype = None,
    weight_dtype: Annotated[str | None, typer.Option(help="Default: the model's own.")] = None,
    hardware: Hardware = None,
    tensor_parallel: Annotated[
        int | None, typer.Option(help="Default: the smallest that fits.")
    ] = None,
    data_parallel_attention: Annotated[
        bool, typer.Option("--data-parallel-attention", help="Keep one copy of KV.")
    ] = False,
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="serving.KEY=VALUE", help="An engine setting."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a plot of size against length here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """How big is the KV cache, and how much fits."""
    from sim.interfaces.report.lookup_views import size_view
    from sim.units import parse_count

    if hardware is None and (tensor_parallel or data_parallel_attention):
        raise InputError(
            "--tensor-parallel and --data-parallel-attention change the memory ledger; add "
            "--hardware"
        )
    serving: dict[str, Any] = {
        "kv_dtype": kv_dtype,
        "weight_dtype": weight_dtype,
        "tensor_parallel": tensor_parallel,
    }
    serving["data_parallel_attention"] = data_parallel_attention
    for path, value in overrides(sets).items():
        if not path.startswith("serving.") or path in ("serving.tokens", "serving.hardware"):
            raise InputError(
                f"--set {path}: size takes serving.KEY only; to change a model, write '{{base: "
                f"NAME, KEY: VALUE}}'"
            )
        serving[path.removeprefix("serving.")] = value
    references = [reference(model, "MODEL") for model in models]
    result = sim.size(
        *references,
        tokens=parsed(tokens, "--tokens", parse_count),
        hardware=reference(hardware, "--hardware"),
        **serving,
    )

    def files() -> "Files":
        from sim.interfaces.report.plots.curves import size_plot

        return {"size.png": size_plot(result).png}

    Delivery.prepare(as_json, out, None).deliver(result.to_dict(), size_view(result.models), files)


def _traffic(
    path: str, changes: dict[str, Any], plugins: list[str] | None
) -> tuple[Any, dict[str, Any]]:
    """Return a scenario, or the path of a trace with the keys of its workload."""
    from sim.inputs.spec import catalog
    from sim.inputs.spec.document import Document

    if path.lower().endswith((".yaml", ".yml")) or path in catalog.names(catalog.SCENARIOS):
        return sim.load_scenario(path, changes, plugins=plugins or ()), {}
    if not all(key.startswith("workload.") for key in changes):
        raise InputError("--set: for a trace file, only workload.KEY can be set")
    return path, Document({"workload": {}}, path, Path()).overridden(changes).data["workload"]


def trace(
    path: Annotated[str, typer.Argument(metavar="FILE", help="A trace, or a scenario.")],
    capacity_tokens: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Cache sizes for the curve.")
    ] = None,
    model: Model = None,
    kv_dtype: KvDtype = None,
    trace_format: Annotated[str | None, typer.Option("--format", help="Default: detected.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=NAME", help="time, prompt_tokens, output_tokens, session or hash_ids."
        ),
    ] = None,
    time_unit: Annotated[str | None, typer.Option(help="s, ms, us or ns.")] = None,
    block_tokens: Annotated[
        int | None, typer.Option(help="Tokens that one hash id stands for.")
    ] = None,
    tokenizer: Annotated[
        str | None, typer.Option(help="A tokenizer.json or hub name, for logs of text.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the trace without its text.")
    ] = None,
    sets: Sets = None,
    plugins: Plugins = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """How much reuse does my traffic hold, at each cache size."""
    from sim.inputs.workload.traces.export import export_lines
    from sim.interfaces.report.folder import write_file
    from sim.interfaces.report.lookup_views import trace_view
    from sim.interfaces.report.terminal import progress_bar

    delivery = Delivery.prepare(as_json, out, f"{Path(path).stem}-trace")
    if export and export.resolve() == Path(path).resolve():
        raise InputError(f"--export {export}: that would replace the input; name another file")
    delivery.check_extra_file("--export", export)
    flags = {
        "format": trace_format,
        "time_unit": time_unit,
        "block_tokens": block_tokens,
        "tokenizer": tokenizer,
    }
    flags |= {
        f"columns.{role}": name for role, _, name in (text.partition("=") for text in column or [])
    }
    changes = {
        f"workload.{key}": value for key, value in flags.items() if value is not None
    } | overrides(sets)
    source, options = _traffic(path, changes, plugins)
    with progress_bar("Reading"):
        result = sim.trace(
            source,
            counts(capacity_tokens, "--capacity-tokens"),
            model=reference(model, "--model"),
            kv_dtype=kv_dtype,
            **options,
        )
    if export:
        if not result.workload.reuse_known:
            raise InputError(
                "--export: this trace has no prefix information, and an export would say that it "
                "has no reuse"
            )
        write_file(export, "".join(export_lines(result.workload, result.figures["block_tokens"])))

    def files() -> "Files":
        from sim.interfaces.report.plots.curves import hit_rate_plot

        return {"hit_rate.png": hit_rate_plot(result).png} if result.full_curve else {}

    delivery.deliver(
        result.to_dict(), trace_view(result.figures, capacity_tokens is not None), files
    )


def price(
    path: Annotated[str, typer.Argument(metavar="FILE", help="A trace, or a scenario.")],
    terms: Annotated[
        list[str] | None,
        typer.Option(help="A name or YAML file; repeatable. Default: all shipped."),
    ] = None,
    sets: Sets = None,
    plugins: Plugins = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Does a provider's prompt caching pay."""
    from sim.interfaces.report.lookup_views import price_view

    (source, options), delivery = (
        _traffic(path, overrides(sets), plugins),
        Delivery.prepare(as_json, out, None),
    )
    figures = sim.price(source, terms, **options).to_dict()
    delivery.deliver(figures, price_view(figures))
