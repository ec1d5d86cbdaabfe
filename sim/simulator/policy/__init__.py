"""Load or recompute, and where to route. Policies decide; they never change a cache."""
