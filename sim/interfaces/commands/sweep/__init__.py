"""The `sweep` command: a scenario run at every point of a grid of settings."""
