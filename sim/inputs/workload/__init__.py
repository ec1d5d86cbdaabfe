"""The requests that a simulation serves, generated from a spec or read from a trace.

Start at `build.py`. `request.py` defines the types, `content/` has the synthetic generators, and
`traces/` reads recorded traffic. `steady_state.py` adds the warm-up traffic for `warmup: auto`.
"""
