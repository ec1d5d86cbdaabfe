"""Reading a scenario that may name only certain files, and no plug-in, as one from a browser
may.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Confinement:
    files: dict[str, Path]  # by the name that a scenario may use for each
    learning: bool = False  # any file may be named, and is then added to `files`

    def allows(self, path: str) -> bool:
        return any(path == str(file) for file in self.files.values())


_current: ContextVar[Confinement | None] = ContextVar("confinement", default=None)


@contextmanager
def confined(confinement: Confinement) -> Iterator[None]:
    token = _current.set(confinement)
    try:
        yield
    finally:
        _current.reset(token)


def current_confinement() -> Confinement | None:
    return _current.get()
