"""Answers that need no engine: sizes, reuse and providers' prices."""
