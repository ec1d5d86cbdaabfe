import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from sim.decision.fleet_tests.offered_load import DrawnLoad
from sim.interfaces.cli.app import main

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def public():
    """Other people's data, which is not part of the project; docs/accuracy.md says where it is
    published.
    """

    def find(name):
        path = ROOT.parent / "shared" / name
        if not path.exists():
            pytest.skip(f"the public data file {name} is not beside this checkout")
        return path

    return find


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def shorter_runs():
    """Shortens the runs of every search, for a test that does not rest on their precision."""
    at = DrawnLoad.at
    return patch.object(
        DrawnLoad, "at", lambda self, scenario, factor, n: at(self, scenario, factor, n // 6)
    )


@pytest.fixture
def rough_search():
    with shorter_runs():
        yield


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the program in an empty folder: in this process, which saves its imports, unless
    `fresh`.
    """
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, fresh=False):
        words = list(map(str, arguments))
        if fresh:
            done = subprocess.run(
                [sys.executable, "-m", "sim", *words], capture_output=True, text=True, timeout=200
            )
        else:
            monkeypatch.setattr(sys, "argv", ["kvworth", *words])
            with pytest.raises(SystemExit) as ended:
                main()
            done = subprocess.CompletedProcess(words, ended.value.code, *capsys.readouterr())
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout) if "--json" in arguments and not status else done

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    from dev.tools.screenshot import CHROMIUM

    if not CHROMIUM:
        pytest.skip("no chromium on PATH or in $CHROMIUM")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        yield launched
        launched.close()
