"""Running a scenario over a grid of values."""
