"""Results are typed dictionaries, so each is its own JSON, and pydantic checks one that is read
back.
"""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def checked(kind: type[T], data: Any) -> T:
    """Return `data` unchanged, with any keys that `kind` does not know.

    Raises `ValueError` if it is no `kind`.
    """
    _adapter(cast("Any", kind)).validate_python(data)
    result: T = data
    return result
