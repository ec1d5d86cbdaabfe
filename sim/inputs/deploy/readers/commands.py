"""Finding the engines and an LMCache server among the commands of a script."""

import re
from collections import Counter

from sim.errors import InputError
from sim.inputs.deploy.evidence import (
    LMCACHE,
    SGLANG,
    SIMPLE_OFFLOAD,
    TPU_CHUNKS,
    TRTLLM,
    VLLM,
    Evidence,
)
from sim.inputs.deploy.flags import Given, settings_of, split_flags, unread_words
from sim.inputs.deploy.invocation import Invocation
from sim.inputs.deploy.launch import ENGINE, PREFILL, SERVER
from sim.inputs.deploy.products.engines import ENGINES
from sim.inputs.deploy.products.lmcache.server import ADAPTER
from sim.inputs.deploy.shell.script import Command, Script
from sim.inputs.deploy.shell.variables import without_unknowns

Replicas = Counter[str]  # by process

_PROGRAMS = {("vllm", "serve"): VLLM, ("sglang", "serve"): SGLANG, ("lmcache", "server"): LMCACHE}
_MODULES = re.compile(
    r"(vllm)\.entrypoints\.[\w.]*api_server|(sglang)\.launch_server|dynamo\.(vllm|sglang)"
)
# These start vLLM themselves.
_VLLM_IMAGE = re.compile(r"[\w./:-]*/(?:vllm[\w-]*|llm-d[\w-]*)(?::v?([\w.-]+))?(?:@\S+)?")
_NO_ENGINE = re.compile(r"sidecar|router|scheduler|exporter")
_ENGINES = re.compile(
    rf"(vllm|sglang)\s+serve|trtllm-serve|{_MODULES.pattern}|docker\s+run|lmcache\s+server"
)
_OWN_TO_A_REPLICA = {
    "port",
    "host",
    "node-rank",
    "nccl-port",
    "engine-id",
    "headless",
    "kv-port",
    "kv-rank",
}
_PREFILLS = {"kv-role": "kv_producer", "disaggregation-mode": "prefill", "is-prefill-worker": True}
_READ_AS_FLAGS = (SIMPLE_OFFLOAD, TPU_CHUNKS)


def new_script(file: str, environment: dict[str, str] | None = None) -> Script:
    return Script(file, environment or {}, _ENGINES)


def invocation_in(text: str, file: str) -> Invocation:
    script = new_script(file)
    script.read(text)
    for command in script.commands:
        if invocation := _invocation(command, file):
            return invocation
    raise InputError(
        f"{file}: one of its commands starts no engine or LMCache server; import it again, or "
        "remove it"
    )


def read_commands(
    script: Script, file: str, evidence: Evidence, *, prefills: bool = False
) -> Replicas:
    """Return the replicas that the script starts.

    The variables of one that starts nothing count as they stand.
    """
    started: list[Command] = []
    environment, replicas = script.variables.scalars(), Replicas()
    for command in script.commands:
        invocation = _invocation(command, file)
        if invocation is None or (command in started and not _is_detached(command)):
            continue
        flags = settings_of(invocation.flags, file)
        evidence.unread += [
            f"{file}: {text}" for text in (*sorted(command.doubts), *unread_words(invocation.flags))
        ]
        if "--env-file" in command.words:
            evidence.unread.append(f"{file}: it takes variables from another file with --env-file")
        if invocation.product == LMCACHE:
            _take_server(invocation, flags, evidence)
            continue
        if (image := _vllm_image(command.words)) and re.match(r"\d+\.\d+", image[1][1] or ""):
            evidence.version = Given(image[1][1], f"{file}: the image's tag")
        is_prefill = prefills or any(
            _value(flags, name) == value for name, value in _PREFILLS.items()
        )
        process = PREFILL if is_prefill else ENGINE
        _take_engine(invocation, process, flags, file, evidence)
        if is_prefill or not replicas[PREFILL]:
            environment = command.environment
        started.append(command)
        replicas[process] += (
            "node-rank" not in flags or flags["node-rank"].value == "0" or not replicas[process]
        )
    # The tiers are those of the pool that prefills.
    if replicas[PREFILL] or PREFILL not in evidence.commands:
        _take_variables(script, environment, file, evidence)
    return +replicas


def _is_detached(command: Command) -> bool:
    """The same command twice in the foreground is one engine, and then its restart."""
    return command.in_background or not {"-d", "--detach"}.isdisjoint(command.words)


def _take_variables(
    script: Script, environment: dict[str, str], file: str, evidence: Evidence
) -> None:
    for name in dict.fromkeys([*environment, *script.variables.values, *script.variables.doubts]):
        value = environment.get(name)
        if (
            name.startswith(("VLLM_", "SGLANG_"))
            and name not in _READ_AS_FLAGS
            and value is not None
        ):
            evidence.ignored.append(f"{file}: {name}")
        if not name.startswith("LMCACHE_") and name not in _READ_AS_FLAGS:
            continue
        evidence.unread += [
            f"{file}: {name}: {text}" for text in sorted(script.variables.doubts.get(name, ()))
        ]
        if value is None:
            if script.variables.items(name):
                evidence.unread.append(
                    f"{file}: {name} is not exported before the engine starts, so it is left out"
                )
        elif value and not without_unknowns(value):
            evidence.unread.append(f"{file}: the value of {name} comes from outside it")
        elif name in _READ_AS_FLAGS:
            evidence.variables[name] = Given(value, f"{file}: {name}")
        else:
            evidence.lmcache[name.removeprefix("LMCACHE_").lower()] = Given(
                value, f"{file}: {name}"
            )


def _invocation(command: Command, file: str) -> Invocation | None:
    if found := _program(command.words):
        product, program, rest = found
        return Invocation(
            product, program, split_flags(rest, product, file), dict(command.environment)
        )
    return None


def _vllm_image(words: list[str]) -> tuple[int, re.Match[str]] | None:
    for i, word in enumerate(words):
        match = _VLLM_IMAGE.fullmatch(word)
        is_path = words[i - 1] in ("-v", "--volume", "-w", "--workdir")
        if match and "run" in words[:i] and not is_path and not _NO_ENGINE.search(word):
            return i, match
    return None


def _program(words: list[str]) -> tuple[str, list[str], list[str]] | None:
    """Return the product that a command starts, the words that name it, and its arguments."""
    if words[0] in ("echo", "printf", "pkill", "pgrep"):
        return None
    for i, word in enumerate(words):
        name, following = (
            word.rpartition("/")[2].removeprefix("--entrypoint="),
            "".join(words[i + 1 : i + 2]),
        )
        if product := _PROGRAMS.get((name, following)):
            return product, words[i : i + 2], words[i + 2 :]
        if name == "trtllm-serve" and not following.startswith("disaggregated"):
            start = i + 1 + (following == "serve")
            return TRTLLM, words[i:start], words[start:]
        is_entrypoint = word.startswith("--entrypoint=") or words[i - 1] == "--entrypoint"
        if is_entrypoint and (product := _PROGRAMS.get((name, "serve"))) and "serve" in words[i:]:
            return product, [name, "serve"], words[words.index("serve", i) + 1 :]
        if module := _MODULES.fullmatch(word):
            python = next(
                (each for each in words[:i] if re.search(r"python[\d.]*$", each)), "python"
            )
            return next(filter(None, module.groups())), [python, "-m", word], words[i + 1 :]
    if words[0] == "run" and any(word.partition("=")[0] == "--model-path" for word in words):
        # A container that gives only SGLang's arguments.
        return SGLANG, ENGINES[SGLANG].PROGRAM, words[2:]
    if (image := _vllm_image(words)) and (rest := words[image[0] + 1 :]):
        return VLLM, ENGINES[VLLM].PROGRAM, rest
    return None


def _take_server(invocation: Invocation, flags: dict[str, Given], evidence: Evidence) -> None:
    if adapters := [flag.values[0] for flag in invocation.named(ADAPTER) if flag.values]:
        flags[ADAPTER] = flags[ADAPTER]._replace(value=adapters)
    else:
        flags.pop(ADAPTER, None)
    evidence.lmcache_server = flags
    evidence.commands[SERVER] = invocation


def _take_engine(
    invocation: Invocation, process: str, flags: dict[str, Given], file: str, evidence: Evidence
) -> None:
    evidence.runs(invocation.product, f"{file}: the launch command")
    earlier = evidence.flags.get(process, flags)
    differing = [
        name
        for name in earlier.keys() | flags.keys()
        if _value(earlier, name) != _value(flags, name)
    ]
    if differing := sorted(set(differing) - _OWN_TO_A_REPLICA):
        raise InputError(
            f"{file}: it starts engines that differ in --{differing[0]}; import one kind of "
            "replica at a time"
        )
    evidence.flags[process] = earlier | flags
    evidence.commands.setdefault(process, invocation)


def _value(flags: dict[str, Given], name: str) -> object:
    return flags[name].value if name in flags else None
