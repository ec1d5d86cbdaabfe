"""Running simulations: in this process, in worker processes or on Dask, and reusing stored runs.

Start at `study.py`, which shows how to ask for runs, and then read `runner.py`.
"""
