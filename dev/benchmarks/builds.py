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
    wall_s: float
    cpu_s: float
    megabytes: float  # the peak of its largest process, as Linux reports it
    printed: str


class Build(NamedTuple):
    name: str
    folder: Path  # holds `sim` and the benchmarks
    python: str | Path = sys.executable
    benchmarks: str = "dev.benchmarks"  # the package in which this build has them

    def run(self, *arguments: str | Path) -> Usage:
        """Run Python with this build on its path, in a new folder."""
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
            started = time.perf_counter()
            command = [self.python, *arguments]
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall_s, process.returncode = (
                time.perf_counter() - started,
                os.waitstatus_to_exitcode(status),
            )
            if process.returncode:
                raise SystemExit(f"the {self.name} build failed: {arguments}")
            output.seek(0)
            return Usage(
                wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output.read()
            )

    def command(self, *arguments: str | Path) -> Usage:
        return self.run("-m", "sim", *arguments)


def set_up(folder: Path) -> tuple[Build, Build, Build]:
    """Return the released, the plain and the compiled build.

    The release gets an environment of its own.
    """
    released, compiled, archive = folder / "released", folder / "compiled", folder / "released.tar"
    subprocess.run(["git", "archive", "--output", archive, RELEASED_COMMIT], cwd=ROOT, check=True)
    unpack_archive(archive, released)
    subprocess.run([sys.executable, "-m", "venv", released / ".venv"], check=True)
    python = released / ".venv" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--editable", released], check=True)
    with zipfile.ZipFile(next((ROOT / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(compiled)
    copytree(ROOT / "dev", compiled / "dev")
    return (
        Build("released", released, python, "benchmarks"),
        Build("plain", ROOT),
        Build("compiled", compiled),
    )
