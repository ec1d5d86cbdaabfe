"""Time and contention: the only SimPy code."""
