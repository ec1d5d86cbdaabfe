"""Decide by simulation whether one fleet of replicas meets the SLO, and up to which rate.

`trial.py` defines the interface, `FleetTest`. Start at `slo_test.py`, the test of a fixed fleet.
The `sizing` package chooses which fleets to test.

A function that returns a `Study` is a generator, whose `yield from` waits for simulations (see
`runner/study.py`).
"""
