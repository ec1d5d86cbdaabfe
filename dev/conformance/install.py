"""Unpack the products' wheels into this environment, without their compiled GPU kernels."""

import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

RELEASES = ("vllm==0.36.0", "sglang==1.0.1", "lmcache==0.5.7.post1")


def main() -> None:
    with TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", *download, *RELEASES], check=True)
        for path in Path(folder).glob("*.whl"):
            with ZipFile(path) as wheel:
                members = [name for name in wheel.namelist() if not name.endswith(".so")]
                wheel.extractall(sysconfig.get_path("purelib"), members)


if __name__ == "__main__":
    main()
