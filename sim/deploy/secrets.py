"""Taking the secrets out of a command. A variable that must be set stands in the place of each."""

import re
from dataclasses import replace
from typing import Any

from sim.deploy.flags import Flag, compact, is_secret, parsed_object
from sim.deploy.invocation import Invocation, variable_name
from sim.deploy.shell.variables import unknown, without_unknowns

_SECRET_NAME = re.compile(
    r"(?<![a-z])(token|pass|pwd|pin|pat|dsn|sig|auth)(?![a-z])"
    r"|key(?![a-z])|secret|passw|passphrase|credential|authoriz|cookie|header|signature|bearer|connection.?string"
)
_TOKEN = re.compile(r"(?<![A-Za-z\d])(hf_|sk-|gh[pos]_|glpat-|nvapi-|xox.-|AKIA|ASIA|eyJ)[\w-]{8}|\b[Bb]earer\s")
_RANDOM_TEXT = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{24}")
_IN_A_URL = re.compile(r"(?<=://)[^\s]*(?=@)|(?<=\?)\S+")  # the user and the password, and the query
_SETTING_VARIABLE = re.compile(
    r"(VLLM|SGLANG|SGL|LMCACHE|MOONCAKE|MC|TRTLLM|TLLM|TPU|NCCL|GLOO|UCX|NIXL|CUDA|NVIDIA|HIP|ROCM|ROCR|HF|TORCH"
    r"|PYTORCH|TRITON|TRANSFORMERS|OMP|PROMETHEUS|LD)_\w+|PYTHON\w+|PATH"
)
_PLAIN_VALUE = re.compile(r"\d{0,5}|(?i:true|false)|/[\w./-]*")
_NAME_SOMETHING = ("revision", "model", "connector", "name", "cls")  # so their values may look random


def without_secrets(command: Invocation) -> tuple[Invocation, list[str]]:
    """Also return the variables that are left out, since nothing tells whether they are secret."""
    variables, left_out = {}, []
    for name, value in command.variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            continue
        if _SECRET_NAME.search(name.lower()) or (name.endswith("_EXTRA_CONFIG") and parsed_object(value) is None):
            variables[name] = _placeholder(name)
        elif _SETTING_VARIABLE.fullmatch(name) or _PLAIN_VALUE.fullmatch(value):
            variables[name] = _hidden(value, name)
        else:
            left_out.append(name)
    return replace(command, flags=list(map(_flag, command.flags)), variables=variables), left_out


def _flag(flag: Flag) -> Flag:
    name = flag.spelled.rpartition(".")[2].lstrip("-") if "." in flag.spelled else flag.name or "argument"
    is_key_of_json = "." in flag.spelled and _SECRET_NAME.search(name.lower())
    if not (is_key_of_json or is_secret(name) or name.endswith(("header", "headers"))):
        return flag._replace(values=tuple(_hidden(value, name) for value in flag.values))
    names = [f"{name}-{number}" if number > 1 else name for number in range(1, len(flag.values) + 1)]
    values = [
        _placeholder(each) if without_unknowns(old) else old for each, old in zip(names, flag.values, strict=True)
    ]
    return flag._replace(values=tuple(values))


def _placeholder(name: str) -> str:
    suffix = "" if is_secret(name.lower()) or name.isupper() else "_CREDENTIAL"
    return unknown(f"${variable_name(name)}{suffix}")


def _hidden(text: str, name: str) -> str:
    if (data := parsed_object(text)) is not None:
        hidden = _hidden_in_json(data, name)
        return text if hidden == data else compact(hidden)
    if "://" in text:
        text = _IN_A_URL.sub(_placeholder(f"{name}_CREDENTIAL"), text)
    may_be_random = text.startswith("/") or name.endswith(_NAME_SOMETHING)
    is_assignment_of_one = re.search(r"[=:]", text) and "://" not in text and _SECRET_NAME.search(text.lower())
    if _TOKEN.search(text) or is_assignment_of_one or (not may_be_random and _RANDOM_TEXT.search(text)):
        return _placeholder(name)
    return text


def _hidden_in_json(value: Any, name: str) -> Any:
    if _SECRET_NAME.search(name.lower()) and not isinstance(value, bool):
        return _placeholder(name.lower())
    if isinstance(value, dict):
        return {key: _hidden_in_json(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_hidden_in_json(item, name) for item in value]
    return _hidden(value, name.lower()) if isinstance(value, str) else value
