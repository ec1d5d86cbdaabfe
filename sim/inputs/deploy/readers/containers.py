"""Finding the engines in a Compose file, a Kubernetes manifest, a Dockerfile or a systemd unit."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from sim.errors import InputError
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.readers.commands import Replicas, new_script, read_commands
from sim.inputs.deploy.readers.helm import with_containers
from sim.inputs.deploy.shell.script import RUNS_A_SCRIPT
from sim.inputs.deploy.shell.variables import unknown

MAX_VALUE_CHARS = 100_000
_REPLICA_KEYS = ("replicas", "scale", "replicacount", "minreplicas")
_VARIABLE = re.compile(r"\$\$|\$\((\w+)\)|\$(\w+)|\$\{(\w+)(?::?-([^{}]*))?\}")
_INSTRUCTION = re.compile(
    r"(?m)^[ \t]*(FROM|ENV|ENTRYPOINT|CMD|ExecStart=|Environment=|EnvironmentFile=)[ \t]*(.*)$"
)


class _Container(NamedTuple):
    spec: dict[str, Any]
    replicas: Any
    is_secondary: bool  # another object owns it, or a Compose profile has to switch it on
    prefills: bool  # by the name of something that holds it


def read_manifests(documents: list[Any], file: str, evidence: Evidence) -> Replicas:
    """Return how many replicas their containers are.

    A secondary one counts only where no other starts an engine.
    """
    found = list(
        _containers(list(map(with_containers, documents)), _Container({}, 1, False, False))
    )
    total = Replicas()
    for secondary in (False, True):
        for container in (each for each in found if each.is_secondary == secondary):
            if _count(container.replicas) == 0:
                continue
            engines = _engines(container.spec, file, evidence, prefills=container.prefills)
            if (replicas := _count(container.replicas)) is None and engines:
                evidence.unread.append(
                    f"{file}: the number of replicas comes from outside it, and is taken as 1"
                )
            total.update({process: count * (replicas or 1) for process, count in engines.items()})
        if total:
            break
    return total


def _count(replicas: Any) -> int | None:
    return int(text) if re.fullmatch(r"\d{1,9}", text := _filled(str(replicas), {})) else None


def _containers(data: Any, outer: _Container) -> Iterator[_Container]:
    if isinstance(data, list):
        for item in data:
            yield from _containers(item, outer)
    elif isinstance(data, dict):
        holders = [data, data["deploy"]] if isinstance(data.get("deploy"), dict) else [data]
        counts = (
            holder[key]
            for holder in holders
            for key in _REPLICA_KEYS
            if type(holder.get(key)) in (int, str)
        )
        metadata = data["metadata"] if isinstance(data.get("metadata"), dict) else {}
        labels = metadata["labels"] if isinstance(metadata.get("labels"), dict) else {}
        own = _Container(
            data,
            next(counts, outer.replicas),
            outer.is_secondary or "ownerreferences" in metadata or bool(data.get("profiles")),
            outer.prefills or _names_prefill(metadata.get("name")) or "prefill" in labels.values(),
        )
        if data.keys() & {"image", "command", "args"}:
            yield own
            return
        for key, value in data.items():
            if key not in ("initcontainers", "workertemplate") and not key.startswith("x-"):
                yield from _containers(
                    value, own._replace(prefills=own.prefills or _names_prefill(key))
                )


def _names_prefill(name: Any) -> bool:
    return "prefill" in str(name).lower() and "decode" not in str(name).lower()


def _engines(
    container: dict[str, Any], file: str, evidence: Evidence, *, prefills: bool
) -> Replicas:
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
    engines = read_commands(script, file, evidence, prefills=prefills)
    if engines and container.keys() & {"env_file", "envfrom"}:
        evidence.unread.append(f"{file}: the engine takes variables from another file or object")
    return engines


def _split(text: str, environment: dict[str, str], file: str) -> list[str]:
    try:
        words = shlex.split(text.replace("\\\n", " "))
    except ValueError:
        raise InputError(
            f"{file}: a quote is never closed; check the quotes of its command"
        ) from None
    filled = []
    for before, word in zip(["", *words], words, strict=False):
        if RUNS_A_SCRIPT.fullmatch(before):
            filled.append(_filled_for_a_shell(word, environment))
        else:
            value = _filled(word, environment)
            filled += (
                value.split() if _VARIABLE.fullmatch(word) and value.startswith("-") else [value]
            )
    return filled


def _filled(text: str, environment: dict[str, str]) -> str:
    """Fill in variables as Compose and Kubernetes do."""

    def value(match: re.Match[str]) -> str:
        if (name := match[1] or match[2] or match[3]) is None:
            return "$"
        return environment.get(name, unknown(f"${name}") if match[4] is None else match[4])

    return _VARIABLE.sub(value, text)


def _filled_for_a_shell(script: str, environment: dict[str, str]) -> str:
    return re.sub(
        r"\$\((\w+)\)", lambda match: environment.get(match[1], match[0]), script
    ).replace("$$", "$")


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
            (item.get("name"), item.get("value"))
            if isinstance(item, dict)
            else (name, value if equals else None)
        )
    environment: dict[str, str] = {}
    for name, given_value in pairs:
        _assign(environment, str(name).upper(), given_value)
    return environment


def _assign(environment: dict[str, str], name: str, value: Any) -> None:
    text = unknown(f"${name}") if value is None else _filled(_text(value), environment)
    environment[name] = text if len(text) <= MAX_VALUE_CHARS else unknown(f"${name}")


def container_in(text: str, file: str) -> dict[str, Any] | None:
    """Return what a Dockerfile or a systemd unit starts, written as a service of Compose."""
    if not re.search(r"(?m)^(FROM\s|\[Service\])", text):
        return None
    container: dict[str, Any] = {"environment": {}}
    for instruction, rest in _INSTRUCTION.findall(re.sub(r"\\[ \t]*\r?\n", " ", text)):
        if instruction == "FROM":
            container["image"] = next(
                (word for word in rest.split() if not word.startswith("--")), ""
            )
        elif instruction in ("ENV", "Environment="):
            words = _split(rest, container["environment"], file)
            for assignment in (
                words
                if "=" in "".join(words[:1])
                else ["=".join([*words[:1], " ".join(words[1:])])]
            ):
                name, _, value = assignment.partition("=")
                _assign(container["environment"], name.upper(), value)
        elif instruction == "EnvironmentFile=":
            container["env_file"] = rest
        else:
            container["entrypoint" if instruction == "ENTRYPOINT" else "command"] = (
                _instruction_words(instruction, rest)
            )
    return container


def _instruction_words(instruction: str, rest: str) -> Any:
    if instruction == "ExecStart=":
        return rest
    try:
        return json.loads(rest)
    except (ValueError, RecursionError):
        return ["sh", "-c", rest]
