"""The requests that a simulation serves, generated from a spec or read from a trace.

Start at `build.py`. `request.py` defines the types, `content/` has the synthetic generators, and
`traces/` reads recorded traffic. `steady_state.py` adds the warm-up traffic for `warmup: auto`.

A session is one conversation, one agent task, or one independent request. In an open loop, sessions
start at their own times. In a closed loop, a fixed number of clients each run one session at a
time. A "part" is one workload of a mix, and any other workload is its own only part.
"""
