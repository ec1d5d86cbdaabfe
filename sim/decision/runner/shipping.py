"""What a worker needs beside a task: the code of its plug-ins, and on another machine the files of
its traffic.
"""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import cloudpickle

from sim.errors import InputError
from sim.inputs.spec.plugins import Plugin
from sim.inputs.spec.workload import Mix, Trace, WorkloadSpec, parts_of
from sim.inputs.workload.traces.formats import trace_files


def dumps(value: object, plugins: Iterable[type[Plugin]]) -> bytes:
    """Pickle `value` with the code of these plug-ins in it, since a worker may not be able to
    import them.
    """
    names = []
    for plugin in plugins:
        names.append(plugin.__name__)
        if (module := sys.modules.get(plugin.__module__)) and plugin.__module__.partition(".")[
            0
        ] != "sim":
            cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except (TypeError, cloudpickle.pickle.PicklingError) as error:
        raise InputError(
            f"plug-in {', '.join(names)}: it cannot be sent to a worker ({error}); make that "
            "object in __init__"
        ) from None


def input_paths(workload: WorkloadSpec) -> list[str]:
    traces = [part for part in parts_of(workload) if isinstance(part, Trace)]
    return [path for trace in traces for path in (trace.path, trace.tokenizer) if path]


def files_at(path: str) -> list[Path]:
    """Return the files that a trace's or a tokenizer's path stands for.

    A hub name stands for none.
    """
    place = Path(path)
    if (place / "tokenizer.json").is_file():
        return [place / "tokenizer.json"]
    return trace_files(place) if place.exists() else []


def with_paths(workload: WorkloadSpec, moved: Mapping[str, str]) -> WorkloadSpec:
    if isinstance(workload, Mix):
        return workload.model_copy(
            update={"parts": tuple(with_paths(part, moved) for part in workload.parts)}
        )
    if not isinstance(workload, Trace):
        return workload
    return workload.model_copy(
        update={
            key: moved[path] for key, path in workload if isinstance(path, str) and path in moved
        }
    )
