"""Holding the simulator against measured runs, and fitting it to them."""
