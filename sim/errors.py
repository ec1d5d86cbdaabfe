"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches

KeyPath = tuple[str | int, ...]


class InputError(Exception):
    """Input that cannot be used. The message says where, what is wrong and what would be right."""

    # Internal: where the fault is at a key of a document, its dotted path and the message without
    # its place.
    key = ""
    problem = ""


class WorkerLost(InputError):
    """A worker died. That is no fault of the run it had, so it ends the whole command."""


class InternalError(RuntimeError):
    """A fault of this program, which no input should be able to cause."""


class BadKey(ValueError):
    """A fault at a key, raised by code that does not know which file and line the key came from."""

    def __init__(self, path: KeyPath | str, problem: str) -> None:
        super().__init__(problem)
        self.path: KeyPath = tuple(path.split(".")) if isinstance(path, str) else path

    def __reduce__(self) -> tuple[type["BadKey"], tuple[KeyPath, str]]:
        return BadKey, (self.path, str(self))


def quoted(value: object) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def suggest(word: object, choices: Iterable[str]) -> str:
    """The nearest valid word, or all of them when none is near."""
    options = list(choices)
    typed = str(word)[:100].lower()
    # H100 is an h100-sxm, not an h200.
    longer = [option for option in options if option.startswith(f"{typed}-")]
    near = get_close_matches(typed, longer or options, n=1, cutoff=0 if longer else 0.6)
    return f"did you mean '{near[0]}'?" if near else f"choose from: {', '.join(options)}"


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra; in a checkout: pip install '.[{extra}]'"
    )
