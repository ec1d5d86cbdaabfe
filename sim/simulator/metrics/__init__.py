"""Turning the log of a run into its metrics: latency, throughput, cost and stability."""
