"""The command line: thin Typer commands over the Python API.

A command's docstring is its `--help`. Each command imports what it needs inside its function, so
that `--help` and the light commands start without NumPy, pandas or matplotlib.
"""
