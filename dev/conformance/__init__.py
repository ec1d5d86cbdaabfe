"""Running the real engines on a CPU, beside kvworth. docs/accuracy.md has the method and the
results.
"""
