"""Compare the simulator with measurements (`validate`), and fit it to them (`calibrate`).

There are two kinds of measurement:

- A step-time run is a serving benchmark with a known TTFT, TPOT or throughput. It determines the
  constants of an accelerator's step-time model. Start at `measurements.py` and `fit.py`.
- A caching study runs one workload in several set-ups, such as with and without a cache tier. It
  also determines the costs of a KV connector. Start at `caching_runs.py` and `joint_fit.py`.

`probe.py` measures the local machine directly.

The type `Study` is not a caching study. It is a generator whose `yield from` waits for simulations
(see `runner/study.py`).
"""
