"""The shape of the source. import-linter orders the packages; these hold what it cannot."""

from collections import Counter
from graphlib import TopologicalSorter

import grimp

from tests.conftest import ROOT


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("sim", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # Raises CycleError, which names the files.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("sim.simulator.engine.schedulers.base") < order.index(
        "sim.simulator.engine.replica"
    )


def test_no_package_is_over_a_fifth_of_the_source():
    lines = Counter()
    for path in (ROOT / "sim").rglob("*.py"):
        lines[path.relative_to(ROOT / "sim").parts[:2]] += len(path.read_text().splitlines())
    package, most = lines.most_common(1)[0]
    assert most <= lines.total() / 5, package


def test_no_module_of_sim_is_imported_by_a_string():
    """Such an import would hide a cycle from the test above and from import-linter."""
    sources = (ROOT / "sim").rglob("*.py")
    offenders = [path for path in sources if 'import_module("sim' in path.read_text()]

    assert offenders == []
