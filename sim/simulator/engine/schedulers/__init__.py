"""Schedulers, which choose what each step computes. An engine's profile names its scheduler."""
