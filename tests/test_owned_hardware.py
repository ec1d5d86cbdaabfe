"""The verdict for hardware that the user already owns, which is given a price of zero."""

import pytest

import sim
from tests.toy import PRICE, documents

OWNED = {
    "policies": ["hbm", "load"],
    "hardware.price.usd_per_hour": 0,
    "hardware.accelerators_per_node": 1,
    "hardware.host_memory.capacity": "100 GB",
    PRICE: None,
    "cache.tiers.dram.comes_with_node": True,
}

pytestmark = pytest.mark.usefixtures("rough_search")


@pytest.mark.parametrize("rate", [0.2, 1.5], ids=["HBM is enough", "the tier is needed"])
def test_a_free_tier_that_adds_capacity_is_switched_on(rate):
    result = sim.run(documents(OWNED | {"workload.rate": rate}), stress=False, jobs=1)

    text = result.verdict.text
    assert text.startswith("Switch a tier on")
    assert "times as many" in text
    assert "rent" not in text.lower()
    # The tier leaves 30% of the node's 100 GB to the system.
    assert result.decision["recommended"]["tiers"] == {"dram": 70e9}


def test_a_free_tier_that_adds_no_capacity_is_not_switched_on():
    fits_in_hbm = {"workload.prefixes": 3}

    result = sim.run(documents(OWNED | fits_in_hbm), stress=False, jobs=1)

    assert result.decision["recommended"]["tiers"] == {}


def test_the_report_shows_no_monthly_bill(tmp_path):
    result = sim.run(documents(OWNED | {"policies": ["hbm"]}), stress=False, jobs=1)
    path = tmp_path / "report.html"

    result.write_report(path)

    report = path.read_text()
    assert "What to run to serve" in report
    assert "The bill a month" not in report


def test_the_verdict_says_how_many_accelerators_are_needed_if_too_few_are_owned():
    result = sim.run(documents(OWNED | {"policies": ["hbm"], "workload.rate": 1.5}), stress=False)

    needed = result.decision["recommended"]["accelerators"]
    assert f"That takes {needed} accelerators, and the scenario has 1" in result.verdict.text
