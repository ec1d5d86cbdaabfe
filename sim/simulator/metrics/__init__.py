"""From the log of a run to its metrics: the window, latency, cost and stability."""
