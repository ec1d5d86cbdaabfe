"""Delivering a command's result: printing it as text or JSON, and writing its files."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim.errors import InputError

if TYPE_CHECKING:
    from sim.interfaces.report.folder import Files
    from sim.interfaces.report.view import View

SUMMARY = "summary.json"


@dataclass
class Delivery:
    """Where a command's result will go."""

    as_json: bool
    folder: Path | None  # None if no files are to be written
    file_names: Sequence[str] = ()  # of the result's files, as far as they are known in advance

    @classmethod
    def prepare(
        cls,
        as_json: bool,
        out: Path | None,
        default_folder: str | None = None,
        file_names: Sequence[str] = (),
    ) -> "Delivery":
        """Choose the output folder, and check before a long job that its files can be written.

        The folder is `--out` if that is given. Otherwise it is `default_folder` under results/,
        except that nothing is written with `--json` or without a `default_folder`.
        """
        from sim.interfaces.report.folder import check_replaceable

        folder = out
        if folder is None and default_folder is not None and not as_json:
            folder = Path("results") / default_folder
        file_names = [SUMMARY, *file_names]
        if folder:
            check_replaceable(folder, file_names)
        return cls(as_json, folder, file_names)

    @property
    def resume_folder(self) -> Path | None:
        """Where a sweep or a plan keeps its finished runs, so that the same command resumes."""
        return self.folder / "points" if self.folder else None

    def check_extra_file(self, flag: str, path: Path | None, keep: Path | None = None) -> None:
        """Check before a long job that a file such as that of `--timeline` can be written.

        `path` must not be needed for the output folder, the `--keep` folder or the result's files.
        """
        from sim.interfaces.report.folder import check_replaceable

        if path is None:
            return
        for folder in (self.folder, keep):
            # Refuse a path that is this folder, or one of the folders above it.
            if folder and _real(folder).is_relative_to(_real(path)):
                raise InputError(f"{flag} {path}: this command needs a folder there; name a file")
        self.check_no_clash(flag, path)
        check_replaceable(path.parent, [path.name])

    def check_no_clash(self, flag: str, path: Path | None) -> None:
        """Refuse a `path` that is, or lies under, the place of one of the result's own files."""
        from sim.interfaces.report.manifest import MANIFEST

        if path is None or self.folder is None:
            return
        folder = _real(self.folder)
        if folder not in _real(path).parents:
            return
        # Names are compared in lower case, since some file systems ignore case.
        name = _real(path).relative_to(folder).parts[0].lower()
        # Every .png name is reserved, since the plots' names are known only after the job.
        if name in (*self.file_names, MANIFEST) or name.endswith(".png"):
            raise InputError(
                f"{flag} {path}: the result's own files in {self.folder} need that name; choose "
                "another"
            )

    def deliver(self, data: Any, view: "View", make_files: Callable[[], "Files"] = dict) -> None:
        """Write the files if there is a folder, and print either `data` as JSON or `view`.

        `make_files` returns the files besides summary.json, by default none. It is a function so
        that plots are drawn only if they will be written.
        """
        from sim.interfaces.report import terminal
        from sim.interfaces.report.folder import write_result
        from sim.interfaces.report.text import to_json

        if self.folder:
            write_result(self.folder, {**make_files(), SUMMARY: to_json(data)})
        if self.as_json:
            sys.stdout.write(to_json(data))
        else:
            terminal.show(view)
        for warning in view.warnings:
            terminal.tell(f"warning: {warning}")
        if self.folder and not self.as_json:
            terminal.tell(f"Files are in {self.folder}")


def _real(path: Path) -> Path:
    """Resolve links and `..`. Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))
