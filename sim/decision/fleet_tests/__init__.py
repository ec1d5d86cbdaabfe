"""The tests that a fleet must pass, the machines that they run on, and the bracketing search."""
