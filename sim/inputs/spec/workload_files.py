"""Find a workload's trace and tokenizer files, and check that the scenario may use them."""

from pathlib import Path
from typing import Any

from sim.errors import KeyPath
from sim.inputs.files.confinement import current_confinement
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.workload import Mix, WorkloadSpec, parts_of

_FILE_KEYS = ("path", "tokenizer")


def with_full_paths(workload: Any, folder: Path) -> Any:
    """Return an unvalidated workload with absolute paths, so that it can be run from anywhere.

    Users write paths relative to `folder`, which holds the scenario file.
    """
    if not isinstance(workload, dict):
        return workload
    workload = dict(workload)
    if isinstance(workload.get("parts"), list):
        workload["parts"] = [with_full_paths(part, folder) for part in workload["parts"]]
    for key in _FILE_KEYS:
        reference = workload.get(key)
        if not isinstance(reference, str | Path):
            continue
        path = catalog.existing_path(str(reference), folder)
        if path:
            workload[key] = str(path.resolve())
        elif key == "path":  # a tokenizer that is not a file stays as it is, as a hub name
            workload[key] = str(folder / reference)
    return workload


def check_confinement(workload: WorkloadSpec, document: Document) -> None:
    """Refuse a workload that names a file which the active `Confinement` does not allow.

    A workload's files are opened only when it runs, and by then nothing checks their paths.
    """
    confinement = current_confinement()
    if confinement is None:
        return
    for i, part in enumerate(parts_of(workload)):
        part_path: KeyPath = ("workload",)
        if isinstance(workload, Mix):
            part_path = ("workload", "parts", i)
        for key in _FILE_KEYS:
            file_path = getattr(part, key, None)
            if file_path is not None and not confinement.allows(file_path):
                problem = (
                    "names no file that the explorer was given; upload it, or name it in the "
                    "scenario for `serve`"
                )
                raise document.error((*part_path, key), problem)
