"""Finding an engine or an LMCache server among commands, in a script, a Compose file or a Kubernetes manifest."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sim.deploy.evidence import SGLANG, SIMPLE_OFFLOAD, VLLM, Evidence, Given
from sim.deploy.flags import read_flags
from sim.deploy.shell import Command, Shell
from sim.errors import InputError

LMCACHE_SERVER = "lmcache server"
_PROGRAMS = {("vllm", "serve"): VLLM, ("sglang", "serve"): SGLANG, ("lmcache", "server"): LMCACHE_SERVER}
_MODULES = re.compile(r"(vllm)\.entrypoints\.[\w.]*api_server|(sglang)\.launch_server|dynamo\.(vllm|sglang)")
_VLLM_IMAGE = re.compile(
    r"[\w./:-]*/(?:vllm[\w-]*|llm-d[\w-]*)(?::v?([\w.-]+))?(?:@\S+)?"
)  # these start vLLM themselves


def read_commands(commands: Iterable[Command], file: str, evidence: Evidence) -> int:
    """Return how many times the commands start the engine."""
    engines, variables = 0, dict[str, str]()
    for command in commands:
        (program, rest), variables = _program(command.words, file, evidence), command.variables
        if program == LMCACHE_SERVER:
            evidence.lmcache_server = read_flags(rest, file)
        elif program:
            _take_engine(program, read_flags(rest, file), file, evidence)
            engines += 1
    for name, value in variables.items():
        if name.startswith("LMCACHE_"):
            evidence.lmcache[name.removeprefix("LMCACHE_").lower()] = Given(value, f"{file}: {name}")
        elif name == SIMPLE_OFFLOAD:
            evidence.configured[name] = Given(value, f"{file}: {name}")
        elif name.startswith(("VLLM_", "SGLANG_")):
            evidence.ignored.append(f"{file}: {name}")
    return engines


def _program(words: list[str], file: str, evidence: Evidence) -> tuple[str | None, list[str]]:
    if words[0] in ("echo", "printf", "pkill", "pgrep"):
        return None, []
    images = [
        (i, match) for i, word in enumerate(words) if (match := _VLLM_IMAGE.fullmatch(word)) and "run" in words[:i]
    ]
    images = [(i, match) for i, match in images if words[i - 1] not in ("-v", "--volume", "-w", "--workdir")]
    if images and re.match(r"\d+\.\d+", images[0][1][1] or ""):
        evidence.version = Given(images[0][1][1], f"{file}: the image's tag")
    for i, word in enumerate(words):
        if program := _PROGRAMS.get((word.rpartition("/")[2], "".join(words[i + 1 : i + 2]))):
            return program, words[i + 2 :]
        if module := _MODULES.fullmatch(word):
            return next(filter(None, module.groups())), words[i + 1 :]
    rest = words[images[0][0] + 1 :] if images else []
    return (VLLM, rest) if rest else (None, [])


def _take_engine(engine: str, flags: dict[str, Given], file: str, evidence: Evidence) -> None:
    evidence.runs(engine, f"{file}: the launch command")
    earlier = evidence.flags if evidence.launched else flags
    differing = [name for name in earlier.keys() | flags.keys() if _value(earlier, name) != _value(flags, name)]
    if differing := sorted(set(differing) - {"port", "host", "node-rank", "nccl-port", "engine-id"}):
        raise InputError(
            f"{file}: it starts engines that differ in --{differing[0]}; import one kind of replica at a time"
        )
    evidence.flags, evidence.launched = evidence.flags | flags, True


def _value(flags: dict[str, Given], name: str) -> Any:
    return flags[name].value if name in flags else None


def read_manifest(data: Any, file: str, evidence: Evidence) -> int:
    """Return how many replicas of the engine its containers are."""
    return sum(
        replicas * read_commands(_started(container, file), file, evidence)
        for container, replicas in _containers(data, 1)
    )


def _containers(data: Any, replicas: int) -> Iterator[tuple[dict[str, Any], int]]:
    if isinstance(data, list):
        for item in data:
            yield from _containers(item, replicas)
    elif isinstance(data, dict):
        holders = [data, data["deploy"]] if isinstance(data.get("deploy"), dict) else [data]
        replicas = next((h[key] for h in holders for key in ("replicas", "scale") if type(h.get(key)) is int), replicas)
        if data.keys() & {"image", "command", "args"}:
            yield data, replicas
        else:
            yield from _containers(
                [
                    value
                    for key, value in data.items()
                    if key not in ("initcontainers", "workertemplate") and not key.startswith("x-")
                ],
                replicas,
            )


def _started(container: dict[str, Any], file: str) -> Iterator[Command]:
    shell, words = Shell(file, _environment(container)), ["run", str(container.get("image"))]
    for part in (container.get(key) for key in ("entrypoint", "command", "args")):
        if isinstance(part, list):
            for item in map(_text, part):  # "--tensor-parallel-size 4" is often written as one item
                words += item.split(" ", 1) if re.match(r"--[\w-]+ ", item) else [item]
        elif part:
            text = str(part).replace("$$", "$")
            words += [text] if re.fullmatch(r"-[a-z]*c", words[-1]) else shell.words(text)
    yield from shell.command(words)


def _text(value: Any) -> str:
    return (
        str(value).lower() if isinstance(value, bool) else json.dumps(value) if isinstance(value, dict) else str(value)
    )


def _environment(container: dict[str, Any]) -> dict[str, str]:
    """Compose has a mapping or a list of NAME=value, and Kubernetes a list of objects."""
    given = container.get("environment") or container.get("env") or []
    pairs: list[Any] = list(given.items()) if isinstance(given, dict) else []
    for item in given if isinstance(given, list) else ():
        pairs.append((item.get("name"), item.get("value")) if isinstance(item, dict) else str(item).partition("=")[::2])
    return {str(name).upper(): _text(value) for name, value in pairs if value is not None}
