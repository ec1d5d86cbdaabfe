"""The command that starts one process: an engine, or a cache server."""

import re
import shlex
from dataclasses import dataclass, field

from sim.inputs.deploy.flags import Flag, canonical, is_secret
from sim.inputs.deploy.shell.variables import split_at_unknowns

WITHHELD = "_VALUE"  # the ending of a variable that stands for a value which `import` did not keep
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)", re.ASCII)


@dataclass
class Invocation:
    product: str
    program: list[str]  # such as `vllm serve`
    flags: list[Flag] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def add(self, spelled: str, *values: object) -> None:
        self.flags.append(
            Flag(canonical(spelled).removeprefix("no-"), spelled, tuple(map(str, values)))
        )

    def named(self, name: str) -> list[Flag]:
        return [flag for flag in self.flags if flag.name == name]

    def value(self, name: str) -> str | None:
        return next((flag.values[0] for flag in reversed(self.named(name)) if flag.values), None)

    @property
    def assignments(self) -> list[str]:
        return [f"{name}={_quoted(value, name)}" for name, value in self.variables.items()]

    @property
    def arguments(self) -> list[str]:
        """Each flag with its values, quoted for a shell."""
        return [text for flag in self.flags if (text := _flag_text(flag))]

    @property
    def text(self) -> str:
        program = [_quoted(word, "program") for word in self.program]
        return " ".join([*self.assignments, *program, *self.arguments])


def variable_name(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name.upper(), flags=re.ASCII)


def _flag_text(flag: Flag) -> str:
    if not flag.name and (parts := split_at_unknowns(flag.values[0]))[::2] == ["", ""]:
        # Further flags, which the shell splits.
        return parts[1] if _VARIABLE.fullmatch(parts[1]) else ""
    return " ".join(_quoted(word, flag.name or "argument") for word in flag.words)


def _quoted(word: str, owner: str) -> str:
    """Text that the script did not give is left to a variable, and never to a command.

    A secret's must be set.
    """
    parts = split_at_unknowns(word)
    if len(parts) == 1:
        return shlex.quote(word)
    quoted = []
    for position, part in enumerate(parts):
        if position % 2 == 0:
            quoted.append(shlex.quote(part) if part else "")
            continue
        name = found[1] if (found := _VARIABLE.fullmatch(part)) else variable_name(owner)
        is_required = parts[::2] == ["", ""] or is_secret(name.lower()) or name.endswith(WITHHELD)
        quoted.append(f'"${{{name}{":?" if is_required else ""}}}"')
    return "".join(quoted)
