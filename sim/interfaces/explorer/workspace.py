"""The files that the page may name, and the limits on what it may ask for."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sim.errors import InputError, quoted
from sim.inputs.files.confinement import Confinement, confined
from sim.inputs.files.text import read_text
from sim.inputs.files.yaml_reader import MAX_YAML_BYTES
from sim.inputs.spec.document import Document
from sim.inputs.spec.scenario import Scenario, find_scenario, load_scenario, scenario_in
from sim.inputs.spec.workload import Trace, WorkloadSpec, parts_of
from sim.inputs.workload.build import expected_requests

MAX_UPLOAD_BYTES = 30_000_000
MAX_UPLOADS = 20
MAX_REQUESTS = 200_000
MAX_POLICIES = 12
MAX_REPLICAS = 256
MAX_SWEEP_POINTS = 200
MAX_RUN_S = 600
MAX_RUNS = 4
USE_THE_COMMAND_LINE = "download the scenario and give it to `kvworth run`"


@dataclass
class Workspace:
    folder: Path  # a temporary one, for uploads and finished runs
    files: dict[str, Path] = field(default_factory=dict)
    uploaded_lines: dict[str, int] = field(default_factory=dict)  # by path

    @property
    def uploads(self) -> Path:
        return self.folder / "uploads"

    def open_first(self, source: str) -> str:
        """Return the text of the scenario that the command line names.

        The page may then name its files too.
        """
        path = find_scenario(Path(source))
        with confined(Confinement(self.files, learning=True)):
            load_scenario(path)
        return read_text(path, MAX_YAML_BYTES)

    @contextmanager
    def confining(self) -> Iterator[None]:
        with confined(Confinement(dict(self.files))):
            yield

    def document(self, text: str) -> Document:
        if len(text.encode(errors="replace")) > MAX_YAML_BYTES:
            raise InputError(f"scenario: longer than the limit of {MAX_YAML_BYTES:,} bytes")
        return Document.parse(text, "scenario", self.uploads)

    def scenario(self, text: str) -> Scenario:
        with self.confining():
            return scenario_in(self.document(text))

    @contextmanager
    def received(self, name: str, content: bytes) -> Iterator[Path]:
        """Hold an upload under its own name for as long as it is being read."""
        if (
            not re.fullmatch(r"[^./\\\x00-\x1f][^/\\:\x00-\x1f]*", name)
            or len(name.encode(errors="replace")) > 200
        ):
            raise InputError(f"{quoted(name)} is not a plain file name; rename the file")
        path = self.folder / uuid.uuid4().hex / name
        path.parent.mkdir()
        try:
            path.write_bytes(content)
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
        finally:
            path.unlink(missing_ok=True)
            path.parent.rmdir()

    def keep(self, path: Path, lines: int) -> None:
        """Let scenarios name a file that has been received. It replaces one of the same name."""
        kept = self.uploads / path.name
        if str(kept) not in self.uploaded_lines and len(self.uploaded_lines) >= MAX_UPLOADS:
            raise InputError(
                f"the explorer holds its limit of {MAX_UPLOADS} traces; start it again to add "
                "others"
            )
        self.uploads.mkdir(exist_ok=True)
        self.files[path.name] = path.replace(kept)
        self.uploaded_lines[str(kept)] = lines

    def without_paths(self, text: str) -> str:
        """Call each file by the name that the page knows it by."""
        for name, path in self.files.items():
            text = text.replace(str(path), name)
        return text

    def check_size(self, scenario: Scenario) -> None:
        counts = {
            ("workload",): (
                sum(map(self._requests, parts_of(scenario.workload))),
                MAX_REQUESTS,
                "requests",
            ),
            ("policies",): (len(scenario.policies), MAX_POLICIES, "policies"),
            ("serving", "replicas"): (scenario.serving.fleet_replicas, MAX_REPLICAS, "replicas"),
        }
        for key, (count, limit, what) in counts.items():
            if count > limit:
                problem = f"{count:,} {what} are over the explorer's limit of {limit:,}"
                raise scenario.document.error(
                    key, f"{problem}; use fewer, or {USE_THE_COMMAND_LINE}"
                )

    def _requests(self, part: WorkloadSpec) -> int:
        if isinstance(part, Trace) and part.path in self.uploaded_lines:
            lines = self.uploaded_lines[part.path]
            return round(min(lines, part.limit or lines) * part.copies)
        return expected_requests(part)
