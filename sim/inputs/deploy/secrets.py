"""Taking the secrets out of a command. A variable that must be set stands in the place of each."""

import re
from dataclasses import replace
from itertools import count
from typing import Any

from sim.inputs.deploy.flags import Flag, compact, is_secret, parsed_object
from sim.inputs.deploy.invocation import WITHHELD, Invocation, variable_name
from sim.inputs.deploy.safe_values import REMOTE_URL, is_safe, looks_random, names_a_secret
from sim.inputs.deploy.shell.variables import unknown, unknowns_in, without_unknowns

_ENGINE_VARIABLE = re.compile(
    r"(VLLM|SGLANG|SGL|LMCACHE|MOONCAKE|MC|TRTLLM|TLLM|TPU|NCCL|GLOO|UCX|NIXL|CUDA|NVIDIA|HIP|ROCM"
    r"|ROCR|HF|TORCH|PYTORCH|TRITON|TRANSFORMERS|OMP|PROMETHEUS|LD)_\w+|PYTHON\w+|PATH"
)
_SHORT_VALUE = re.compile(r"\d{0,5}|(?i:true|false)|/.*")
_USER_IN_URL = re.compile(r"(?<=://)\S*(?=@)")


def without_secrets(command: Invocation) -> tuple[Invocation, list[str]]:
    """Return the command with only its safe values, and the variables that were left out."""
    redactor = _Redactor(command)
    variables = {}
    left_out = []
    for name, value in command.variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            continue
        is_plain = _SHORT_VALUE.fullmatch(value) and is_safe(value, name)
        if names_a_secret(name) or _ENGINE_VARIABLE.fullmatch(name) or is_plain:
            variables[name] = redactor.variable(name, value)
        else:
            left_out.append(name)
    flags = [redactor.flag(flag) for flag in command.flags]
    return replace(command, flags=flags, variables=variables), left_out


class _Redactor:
    """Replaces the unsafe values of one command, each with a variable of its own."""

    def __init__(self, command: Invocation) -> None:
        flag_values = [value for flag in command.flags for value in flag.values]
        texts = [*flag_values, *command.variables.values()]
        self._taken = {source for text in texts for source in unknowns_in(text)}

    def variable(self, name: str, value: str) -> str:
        if names_a_secret(name):
            return unknown(f"${name}")
        if name == REMOTE_URL and not is_safe(value, name):
            # The address says which kind of store it is, so only the login is withheld.
            value = _USER_IN_URL.sub(self._placeholder(f"{name}_CREDENTIAL"), value)
        if parsed_object(value) is None and not is_safe(value, name):
            return unknown(f"${name}")
        return self._text(value, name)

    def flag(self, flag: Flag) -> Flag:
        if "." in flag.spelled:  # one key of a JSON object, as in --speculative-config.method
            name = flag.spelled.rpartition(".")[2]
            holds_secrets = names_a_secret(name)
        else:
            name = flag.name or "argument"
            holds_secrets = is_secret(name) or name.endswith(("header", "headers", "pin"))
        redact = self._secret if holds_secrets else self._text
        return flag._replace(values=tuple(redact(value, name) for value in flag.values))

    def _secret(self, text: str, name: str) -> str:
        return self._placeholder(name) if without_unknowns(text) else text

    def _text(self, text: str, name: str) -> str:
        data = parsed_object(text)
        if data is None:
            return text if is_safe(text, name) else self._placeholder(name)
        redacted = self._json(data, name)
        if isinstance(redacted, str):
            return redacted
        return text if redacted == data else compact(redacted)

    def _json(self, value: Any, name: str) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if names_a_secret(name) and not isinstance(value, list):
            return self._secret(str(value), name)
        if isinstance(value, list):
            return [self._json(item, name) for item in value]
        if isinstance(value, dict):
            if any(map(looks_random, value)):
                return self._placeholder(name)
            return {key: self._json(item, key) for key, item in value.items()}
        return self._text(value, name) if isinstance(value, str) else value

    def _placeholder(self, name: str) -> str:
        """The ending keeps a flag such as --user from picking up the shell's own $USER."""
        stem = variable_name(name)
        numbered = (f"{stem}_{number}{WITHHELD}" for number in count(2))
        variable = stem if is_secret(name.lower()) else f"{stem}{WITHHELD}"
        while f"${variable}" in self._taken:
            variable = next(numbered)
        self._taken.add(f"${variable}")
        return unknown(f"${variable}")
