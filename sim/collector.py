"""Pause Python's garbage collector while a simulation runs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turn the cycle collector off inside the `with` block.

    A simulation makes many long-lived objects and no garbage cycles, so a collection would rescan
    those objects and free nothing.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
