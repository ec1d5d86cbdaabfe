"""The commands in a shell script. It is only read: nothing in it is run, and no variable comes from outside it."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from sim.errors import InputError

MAX_EXPANDED_CHARS = 1_000_000
MAX_NESTED_SHELLS = 8
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_COMMENT = re.compile(rf"({_QUOTED})|^[ \t]*#[^\n]*\n?|(?<=\s)#[^\n]*|`#[^`\n]*`", re.MULTILINE | re.DOTALL)
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*['\"]?(\w+)['\"]?([^\n]*)\n(?:[^\n]*\n){0,500}?[ \t]*\1$", re.MULTILINE)
_CONTINUATION = re.compile(r"(?:\\|(?<= )[`^])[ \t]*\n|\n(?=[ \t]*--\w)")
_ARRAY = re.compile(r"\b(\w+)(\+?)=\(([^()]*)\)")
_SUBSTITUTION = re.compile(r"\$\((?![A-Z_][A-Z_\d]*\))[^()]*\)+|`[^`\n]*`")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:\[[@*]\])?(?::?[-=]([^{}]*))?\}|\((\w+)\))")
_ASSIGNMENT = re.compile(r"(?:--env=)?([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SEPARATORS = ";&|\n"


class Command(NamedTuple):
    words: list[str]
    variables: dict[str, str]  # all that the script has set so far


class Shell:
    def __init__(self, file: str, variables: dict[str, str] | None = None) -> None:
        self._file, self.variables = file, dict(variables or {})
        self._room = MAX_EXPANDED_CHARS
        self._depth = 0

    def commands(self, text: str) -> Iterator[Command]:
        text = _COMMENT.sub(lambda match: match[1] or "", _HERE_DOCUMENT.sub(r"\2", text.replace("\u00a0", " ")))
        text = _SUBSTITUTION.sub("$A_COMMAND", _ARRAY.sub(_array_as_text, _CONTINUATION.sub(" ", text)))
        lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS)
        lexer.whitespace = " \t\r"
        words: list[str] = []
        for word in [*self._split(lexer), ";"]:
            if word and not word.strip(_SEPARATORS):
                yield from self.command(words)
                words = []
            else:
                words.append(word)

    def command(self, written: list[str]) -> Iterator[Command]:
        """Yield a command with its variables filled in, or the commands that it hands to `sh -c`."""
        words: list[str] = []
        for position, word in enumerate(written):
            if re.fullmatch(r"\d?[<>].*", word):
                break
            if words and re.fullmatch(r"-[a-z]*c", words[-1]) and any(w.endswith("sh") for w in words[-3:]):
                yield from self._nested(" ".join(written[position:]))
                return
            expanded = self._expanded(word)
            if assignment := _ASSIGNMENT.fullmatch(expanded):
                self.variables[assignment[1]] = assignment[2]
            holds_words = _VARIABLE.fullmatch(word) and not expanded.lstrip().startswith(("{", "$"))
            words += self.words(expanded) if holds_words else [expanded]
        if words:
            yield Command(words, self.variables)

    def _nested(self, script: str) -> Iterator[Command]:
        if self._depth == MAX_NESTED_SHELLS:
            raise InputError(f"{self._file}: `sh -c` is nested past the limit of {MAX_NESTED_SHELLS} levels")
        self._depth += 1
        yield from self.commands(script)
        self._depth -= 1

    def words(self, text: str) -> list[str]:
        return self._split(shlex.shlex(text, posix=True))

    def _split(self, lexer: shlex.shlex) -> list[str]:
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            return list(lexer)
        except ValueError:
            raise InputError(f"{self._file}: a quote is never closed; check the quotes of the script") from None

    def _expanded(self, word: str) -> str:
        def value(match: re.Match[str]) -> str:
            name, default = match[1] or match[2] or match[4], match[3]
            found = self.variables.get(name, match[0] if default is None else default)
            self._room -= len(found)
            if self._room < 0:
                raise InputError(
                    f"{self._file}: its variables expand past the limit of {MAX_EXPANDED_CHARS:,} characters"
                )
            return found

        return _VARIABLE.sub(value, word)


def _array_as_text(match: re.Match[str]) -> str:
    name, appends, items = match.groups()
    return f"{name}={shlex.quote((f'${{{name}:-}} ' if appends else '') + items)}"
