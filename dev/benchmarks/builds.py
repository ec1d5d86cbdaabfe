"""The builds that the benchmarks compare: the last release, this source, and its compiled wheel."""

import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from shutil import copytree, unpack_archive
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
RELEASED_COMMIT = "b3faf0c9a0371d05172b04bdd7012d6246a7a87d"


class Usage(NamedTuple):
    """The time and memory that a command used, and what it printed."""

    wall_s: float
    cpu_s: float
    megabytes: float  # the peak memory of the largest process, as Linux reports it
    printed: str


class Build(NamedTuple):
    name: str
    folder: Path  # holds `sim` and the benchmarks
    python: str | Path = sys.executable
    benchmarks: str = "dev.benchmarks"  # the package that holds the benchmarks in this build

    def run(self, *arguments: str | Path) -> Usage:
        """Run Python in an empty folder, with this build on its import path."""
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
            started = time.perf_counter()
            command = [self.python, *arguments]
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                raise SystemExit(f"the {self.name} build failed: {arguments}")
            output.seek(0)
            cpu_s = usage.ru_utime + usage.ru_stime
            megabytes = usage.ru_maxrss * 1024 / 1e6  # Linux reports KiB
            return Usage(wall_s, cpu_s, megabytes, output.read())

    def command(self, *arguments: str | Path) -> Usage:
        """Run this build's `kvworth` command."""
        return self.run("-m", "sim", *arguments)


def _released_build(folder: Path) -> Build:
    """Unpack the last release, and install it in a virtual environment of its own."""
    released = folder / "released"
    archive = folder / "released.tar"
    subprocess.run(["git", "archive", "--output", archive, RELEASED_COMMIT], cwd=ROOT, check=True)
    unpack_archive(archive, released)
    subprocess.run([sys.executable, "-m", "venv", released / ".venv"], check=True)
    python = released / ".venv" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--editable", released], check=True)
    return Build("released", released, python, "benchmarks")


def _compiled_build(folder: Path) -> Build:
    """Unpack the wheel in dist/, and copy the benchmarks beside it."""
    compiled = folder / "compiled"
    wheel_path = next((ROOT / "dist").glob("*.whl"))
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(compiled)
    copytree(ROOT / "dev", compiled / "dev")
    return Build("compiled", compiled)


def set_up(folder: Path) -> tuple[Build, Build, Build]:
    """Return the released build, this source as plain Python, and this source compiled."""
    return _released_build(folder), Build("plain", ROOT), _compiled_build(folder)
