"""What is installed works away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from urllib.request import urlopen

from dev.tools.screenshot import serving
from sim.inputs.spec import catalog
from tests.conftest import ROOT


def test_a_built_wheel_has_the_main_job_every_catalog_and_the_explorer(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}

    def printed(*words):
        code = "import sim, sim.interfaces.cli.app as a; assert 'site' in sim.__file__; a.main()"
        return subprocess.run(
            [sys.executable, "-c", code, *words], capture_output=True, check=True, **away
        ).stdout

    printed("run", "scenarios/llama70b_h100.yaml", "--set", "workload.requests=50", "--no-capacity")
    assert (tmp_path / "results/llama70b_h100/report.html").exists()
    listed = json.loads(printed("list", "--json"))
    folders = {
        "hardware": catalog.HARDWARE,
        "instances": catalog.INSTANCES,
        "stores": catalog.STORES,
        "profiles": catalog.PROFILES,
        "models": catalog.MODELS,
        "scenarios": catalog.SCENARIOS,
        "terms": catalog.TERMS,
        "engines": catalog.ENGINES,
        "connectors": catalog.CONNECTORS,
    }
    assert {key: listed[key] for key in folders} == {
        key: catalog.names(kind) for key, kind in folders.items()
    }
    with serving("chat", **away) as (address, _):
        for file in (ROOT / "sim/interfaces/explorer/page").iterdir():
            assert urlopen(address + file.name).read() == file.read_bytes()
        assert "kind: chat" in json.load(urlopen(address + "api/start"))["text"]
