"""Quantities with units are parsed as people mean them, and written so that they read back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim import units


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.SIZE.parse, "80GB", 80e9),
        (units.SIZE.parse, "80 gb", 80e9),
        (units.SIZE.parse, "1,5 GiB", 1.5 * 2**30),
        (units.BANDWIDTH.parse, "25 Gb/s", 3.125e9),
        (units.BANDWIDTH.parse, "400Gbps", 50e9),
        (units.BANDWIDTH.parse, "7 GBps", 7e9),
        (units.DURATION.parse, "500ms", 0.5),
        (units.DURATION.parse, "12.7 us", 1.27e-5),
        (units.COMPUTE.parse, "989 TFLOPS", 989e12),
        (units.parse_count, "32k", 32000),
        (units.parse_count, "1e9", 10**9),
        (units.parse_count, "1_000", 1000),
        (units.parse_count, "1,000", 1000),
        (units.parse_rate, "120/min", 2),
    ],
)
def test_quantities_read_as_people_mean_them(parse, text, value):
    assert parse(text) == value


@given(
    amount=st.floats(0, 1e20),
    dimension=st.sampled_from([units.SIZE, units.BANDWIDTH, units.DURATION, units.COMPUTE]),
)
def test_quantities_read_back_exactly(amount, dimension):
    text = dimension.exact(amount)

    assert dimension.parse(text) == amount
