"""Finding the engines in a Compose file, a Kubernetes manifest, a Dockerfile or a systemd unit."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from sim.deploy.commands import new_script, read_commands
from sim.deploy.evidence import Evidence
from sim.deploy.shell.script import RUNS_A_SCRIPT
from sim.deploy.shell.variables import unknown
from sim.errors import InputError

MAX_VALUE_CHARS = 100_000
_REPLICA_KEYS = ("replicas", "scale", "replicacount", "minreplicas")
_VARIABLE = re.compile(r"\$\$|\$\((\w+)\)|\$(\w+)|\$\{(\w+)(?::?-([^{}]*))?\}")
_INSTRUCTION = re.compile(r"(?m)^[ \t]*(FROM|ENV|ENTRYPOINT|CMD|ExecStart=|Environment=|EnvironmentFile=)[ \t]*(.*)$")


def read_manifests(documents: list[Any], file: str, evidence: Evidence) -> int:
    """Return how many replicas of the engine their containers are.

    What another object owns, or a Compose profile has to switch on, counts only where nothing else starts an engine.
    """
    found = list(_containers(documents, 1, is_secondary=False))
    for secondary in (False, True):
        counts = [
            (_engines(container, file, evidence), replicas)
            for container, replicas, is_it in found
            if is_it == secondary
        ]
        if total := sum(engines * _count(replicas, file, evidence) for engines, replicas in counts if engines):
            return total
    return 0


def _count(replicas: Any, file: str, evidence: Evidence) -> int:
    if re.fullmatch(r"\d{1,9}", text := _filled(str(replicas), {})):
        return int(text)
    evidence.unread.append(f"{file}: the number of replicas comes from outside it, and is taken as 1")
    return 1


def _containers(data: Any, replicas: Any, *, is_secondary: bool) -> Iterator[tuple[dict[str, Any], Any, bool]]:
    if isinstance(data, list):
        for item in data:
            yield from _containers(item, replicas, is_secondary=is_secondary)
    elif isinstance(data, dict):
        holders = [data, data["deploy"]] if isinstance(data.get("deploy"), dict) else [data]
        replicas = next((h[key] for h in holders for key in _REPLICA_KEYS if type(h.get(key)) in (int, str)), replicas)
        is_owned = isinstance(data.get("metadata"), dict) and "ownerreferences" in data["metadata"]
        is_secondary = is_secondary or is_owned or bool(data.get("profiles"))
        if data.keys() & {"image", "command", "args"}:
            yield data, replicas, is_secondary
        else:
            skipped = ("initcontainers", "workertemplate")
            inner = [value for key, value in data.items() if key not in skipped and not key.startswith("x-")]
            yield from _containers(inner, replicas, is_secondary=is_secondary)


def _engines(container: dict[str, Any], file: str, evidence: Evidence) -> int:
    environment = _environment(container)
    words = ["run", str(container.get("image"))]
    for part in (container.get(key) for key in ("entrypoint", "command", "args", "extraargs")):
        for item in map(_text, part if isinstance(part, list) else [part] if part else []):
            if RUNS_A_SCRIPT.fullmatch(words[-1]):
                words.append(_filled_for_a_shell(item, environment))
            elif not isinstance(part, list):
                words += _split(item, environment, file)
            else:  # "--tensor-parallel-size 4" is often written as one item
                filled = _filled(item, environment)
                words += filled.split(" ", 1) if re.match(r"--[\w-]+ ", filled) else [filled]
    script = new_script(file, environment)
    script.read_words(words)
    engines = read_commands(script, file, evidence)
    if engines and container.keys() & {"env_file", "envfrom"}:
        evidence.unread.append(f"{file}: the engine takes variables from another file or object")
    return engines


def _split(text: str, environment: dict[str, str], file: str) -> list[str]:
    try:
        words = shlex.split(text.replace("\\\n", " "))
    except ValueError:
        raise InputError(f"{file}: a quote is never closed; check the quotes of its command") from None
    filled = []
    for before, word in zip(["", *words], words, strict=False):
        if RUNS_A_SCRIPT.fullmatch(before):
            filled.append(_filled_for_a_shell(word, environment))
        else:
            value = _filled(word, environment)
            filled += value.split() if _VARIABLE.fullmatch(word) and value.startswith("-") else [value]
    return filled


def _filled(text: str, environment: dict[str, str]) -> str:
    """Fill in variables as Compose and Kubernetes do."""

    def value(match: re.Match[str]) -> str:
        if (name := match[1] or match[2] or match[3]) is None:
            return "$"
        return environment.get(name, unknown(f"${name}") if match[4] is None else match[4])

    return _VARIABLE.sub(value, text)


def _filled_for_a_shell(script: str, environment: dict[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda match: environment.get(match[1], match[0]), script).replace("$$", "$")


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return json.dumps(value) if isinstance(value, dict) else str(value)


def _environment(container: dict[str, Any]) -> dict[str, str]:
    """Compose has a mapping or a list of NAME=value, and Kubernetes a list of objects."""
    given = container.get("environment") or container.get("env")
    pairs: list[tuple[Any, Any]] = list(given.items()) if isinstance(given, dict) else []
    for item in given if isinstance(given, list) else ():
        name, equals, value = str(item).partition("=")
        pairs.append(
            (item.get("name"), item.get("value")) if isinstance(item, dict) else (name, value if equals else None)
        )
    environment: dict[str, str] = {}
    for name, given_value in ((str(name).upper(), value) for name, value in pairs):
        text = unknown(f"${name}") if given_value is None else _filled(_text(given_value), environment)
        environment[name] = text if len(text) <= MAX_VALUE_CHARS else unknown(f"${name}")
    return environment


def container_in(text: str, file: str) -> dict[str, Any] | None:
    """Return what a Dockerfile or a systemd unit starts, written as a service of Compose."""
    if not re.search(r"(?m)^(FROM\s|\[Service\])", text):
        return None
    container: dict[str, Any] = {"environment": []}
    for instruction, rest in _INSTRUCTION.findall(re.sub(r"\\[ \t]*\r?\n", " ", text)):
        if instruction == "FROM":
            container["image"] = next((word for word in rest.split() if not word.startswith("--")), "")
        elif instruction in ("ENV", "Environment="):
            words = _split(rest, _environment(container), file)
            container["environment"] += (
                words if "=" in "".join(words[:1]) else ["=".join([*words[:1], " ".join(words[1:])])]
            )
        elif instruction == "EnvironmentFile=":
            container["env_file"] = rest
        else:
            container["entrypoint" if instruction == "ENTRYPOINT" else "command"] = _instruction_words(
                instruction, rest
            )
    return container


def _instruction_words(instruction: str, rest: str) -> Any:
    if instruction == "ExecStart=":
        return rest
    try:
        return json.loads(rest)
    except (ValueError, RecursionError):
        return ["sh", "-c", rest]
