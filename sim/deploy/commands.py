"""Finding an engine or an LMCache server among the commands of a script."""

import re

from sim.deploy.evidence import SGLANG, SIMPLE_OFFLOAD, VLLM, Evidence, Given
from sim.deploy.flags import read_flags, unread_words
from sim.deploy.shell.script import Command, Script
from sim.deploy.shell.variables import without_unknowns
from sim.errors import InputError

LMCACHE_SERVER = "lmcache server"
_PROGRAMS = {("vllm", "serve"): VLLM, ("sglang", "serve"): SGLANG, ("lmcache", "server"): LMCACHE_SERVER}
_MODULES = re.compile(r"(vllm)\.entrypoints\.[\w.]*api_server|(sglang)\.launch_server|dynamo\.(vllm|sglang)")
# These start vLLM themselves.
_VLLM_IMAGE = re.compile(r"[\w./:-]*/(?:vllm[\w-]*|llm-d[\w-]*)(?::v?([\w.-]+))?(?:@\S+)?")
_ENGINES = re.compile(rf"(vllm|sglang)\s+serve|{_MODULES.pattern}|docker\s+run|lmcache\s+server")
_OWN_TO_A_REPLICA = {"port", "host", "node-rank", "nccl-port", "engine-id", "headless"}


def new_script(file: str, environment: dict[str, str] | None = None) -> Script:
    return Script(file, environment or {}, _ENGINES)


def read_commands(script: Script, file: str, evidence: Evidence) -> int:
    """Return how many replicas the script starts. The variables of one that starts nothing count as they stand."""
    started: list[Command] = []
    environment, replicas = script.variables.scalars(), 0
    for command in script.commands:
        program, rest = _program(command.words, file, evidence)
        if program is None or (command in started and not _is_detached(command)):
            continue
        flags = read_flags(rest, file)
        evidence.unread += [f"{file}: {text}" for text in (*sorted(command.doubts), *unread_words(rest))]
        if "--env-file" in command.words:
            evidence.unread.append(f"{file}: it takes variables from another file with --env-file")
        if program == LMCACHE_SERVER:
            evidence.lmcache_server = flags
            continue
        _take_engine(program, flags, file, evidence)
        started.append(command)
        environment = command.environment
        replicas += "node-rank" not in flags or flags["node-rank"].value == "0"
    _take_variables(script, environment, file, evidence)
    return max(replicas, bool(started))


def _is_detached(command: Command) -> bool:
    """The same command twice in the foreground is one engine, and then its restart."""
    return command.in_background or not {"-d", "--detach"}.isdisjoint(command.words)


def _take_variables(script: Script, environment: dict[str, str], file: str, evidence: Evidence) -> None:
    for name in dict.fromkeys([*environment, *script.variables.values, *script.variables.doubts]):
        value = environment.get(name)
        if name.startswith(("VLLM_", "SGLANG_")) and name != SIMPLE_OFFLOAD and value is not None:
            evidence.ignored.append(f"{file}: {name}")
        if not name.startswith("LMCACHE_") and name != SIMPLE_OFFLOAD:
            continue
        evidence.unread += [f"{file}: {name}: {text}" for text in sorted(script.variables.doubts.get(name, ()))]
        if value is None:
            if script.variables.items(name):
                evidence.unread.append(f"{file}: {name} is not exported before the engine starts, so it is left out")
        elif value and not without_unknowns(value):
            evidence.unread.append(f"{file}: the value of {name} comes from outside it")
        elif name == SIMPLE_OFFLOAD:
            evidence.configured[name] = Given(value, f"{file}: {name}")
        else:
            evidence.lmcache[name.removeprefix("LMCACHE_").lower()] = Given(value, f"{file}: {name}")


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
        name = word.rpartition("/")[2].removeprefix("--entrypoint=")
        if program := _PROGRAMS.get((name, "".join(words[i + 1 : i + 2]))):
            return program, words[i + 2 :]
        is_entrypoint = word.startswith("--entrypoint=") or words[i - 1] == "--entrypoint"
        if is_entrypoint and (program := _PROGRAMS.get((name, "serve"))) and "serve" in words[i:]:
            return program, words[words.index("serve", i) + 1 :]
        if module := _MODULES.fullmatch(word):
            return next(filter(None, module.groups())), words[i + 1 :]
    if words[0] == "run" and any(word.partition("=")[0] == "--model-path" for word in words):
        return SGLANG, words[2:]  # a container that gives only SGLang's arguments
    rest = words[images[0][0] + 1 :] if images else []
    return (VLLM, rest) if rest else (None, [])


def _take_engine(engine: str, flags: dict[str, Given], file: str, evidence: Evidence) -> None:
    evidence.runs(engine, f"{file}: the launch command")
    earlier = evidence.flags if evidence.launched else flags
    differing = [name for name in earlier.keys() | flags.keys() if _value(earlier, name) != _value(flags, name)]
    if differing := sorted(set(differing) - _OWN_TO_A_REPLICA):
        raise InputError(
            f"{file}: it starts engines that differ in --{differing[0]}; import one kind of replica at a time"
        )
    evidence.flags, evidence.launched = evidence.flags | flags, True


def _value(flags: dict[str, Given], name: str) -> object:
    return flags[name].value if name in flags else None
