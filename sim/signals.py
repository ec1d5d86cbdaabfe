"""Holding back Ctrl-C and a request to end, around code that must not be interrupted."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def signals_deferred() -> Iterator[None]:
    """A signal that comes within this block takes effect at its end."""
    # Python runs no handler in another thread.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handled = [
        number for number in (signal.SIGINT, signal.SIGTERM) if callable(signal.getsignal(number))
    ]
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in handled
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
