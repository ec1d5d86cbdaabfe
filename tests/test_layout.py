"""Rules for the source's layout that import-linter, which orders the packages, cannot check."""

from collections import Counter
from graphlib import TopologicalSorter

import grimp

from tests.conftest import ROOT

SOURCE = ROOT / "sim"


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("sim", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    # On a cycle this raises CycleError, which names the modules.
    order = list(TopologicalSorter(imports).static_order())

    # One known import shows that the graph is not simply empty.
    scheduler_position = order.index("sim.simulator.engine.schedulers.base")
    replica_position = order.index("sim.simulator.engine.replica")
    assert scheduler_position < replica_position


def test_no_module_of_sim_is_imported_by_a_string():
    """Such an import would hide a cycle from the test above and from import-linter."""
    offenders = [path for path in SOURCE.rglob("*.py") if 'import_module("sim' in path.read_text()]

    assert offenders == []


def test_no_package_is_over_a_fifth_of_the_source():
    lines_by_package = Counter()
    for path in SOURCE.rglob("*.py"):
        package = path.relative_to(SOURCE).parts[:2]  # such as simulator/cache
        lines_by_package[package] += len(path.read_text().splitlines())

    largest_package, lines = lines_by_package.most_common(1)[0]

    assert lines <= lines_by_package.total() / 5, largest_package
