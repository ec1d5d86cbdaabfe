"""Record the engines and the LMCache server that a script starts, with their settings."""

import re
from collections import Counter

from sim.errors import InputError
from sim.inputs.deploy.evidence import (
    LMCACHE,
    SIMPLE_OFFLOAD_VARIABLE,
    TPU_CHUNKS_VARIABLE,
    Evidence,
)
from sim.inputs.deploy.flags import SourcedValue, describe_unknown_values, settings_of, split_flags
from sim.inputs.deploy.invocation import ENGINE, PREFILL, SERVER, Invocation
from sim.inputs.deploy.products.lmcache.server import L2_ADAPTER
from sim.inputs.deploy.readers.programs import MAY_START_AN_ENGINE, find_program, find_vllm_image
from sim.inputs.deploy.shell.script import Command, Script
from sim.inputs.deploy.shell.variables import Variables, without_unknowns

Replicas = Counter[str]  # the number of replicas, by process

# Replicas of one pool may differ in these flags, and in no others.
_PER_REPLICA_FLAGS = {
    "port",
    "host",
    "node-rank",
    "nccl-port",
    "engine-id",
    "headless",
    "kv-port",
    "kv-rank",
}
# Any one of these settings makes an engine part of a prefill pool.
_PREFILL_SETTINGS = {
    "kv-role": "kv_producer",
    "disaggregation-mode": "prefill",
    "is-prefill-worker": True,
}
_VARIABLES_READ_AS_FLAGS = (SIMPLE_OFFLOAD_VARIABLE, TPU_CHUNKS_VARIABLE)


def new_script(file: str, environment: dict[str, str] | None = None) -> Script:
    return Script(file, environment or {}, MAY_START_AN_ENGINE)


def parse_invocation(text: str, file: str) -> Invocation:
    """Return the first engine or cache server that a script's text starts."""
    script = new_script(file)
    script.read(text)
    for command in script.commands:
        invocation = _as_invocation(command, file)
        if invocation:
            return invocation
    raise InputError(
        f"{file}: one of its commands starts no engine or LMCache server; import it again, or "
        "remove it"
    )


def read_commands(
    script: Script, file: str, evidence: Evidence, *, is_prefill_pool: bool = False
) -> Replicas:
    """Add a script's commands and variables to the evidence, and return the replicas it starts.

    An engine's `process` is PREFILL in a prefill pool, and ENGINE in the decode pool or only pool.
    """
    replicas = Replicas()
    started: list[Command] = []
    # The cache is configured by the engine's environment, which is found below. A script that
    # starts no engine is a file of variables, and all of them count even if they are not exported.
    cache_environment = script.variables.scalars()

    for command in script.commands:
        invocation = _as_invocation(command, file)
        if invocation is None or _is_restart(command, started):
            continue
        flags = settings_of(invocation.flags, file)
        _record_unread(command, invocation, file, evidence)
        if invocation.product == LMCACHE:
            _record_server(invocation, flags, evidence)
            continue

        process = PREFILL if is_prefill_pool or _has_prefill_setting(flags) else ENGINE
        _record_image_version(command, file, evidence)
        _record_engine(invocation, process, flags, file, evidence)
        started.append(command)
        # With two pools, the tiers are those of the prefill pool, and so are their variables.
        if process == PREFILL or not replicas[PREFILL]:
            cache_environment = command.environment
        # A replica that spans nodes has one command per node, and is counted once.
        is_first_in_pool = replicas[process] == 0
        if _is_first_node(flags) or is_first_in_pool:
            replicas[process] += 1

    prefill_pool_is_elsewhere = PREFILL in evidence.commands and not replicas[PREFILL]
    if not prefill_pool_is_elsewhere:
        _record_variables(script.variables, cache_environment, file, evidence)
    return replicas


def _as_invocation(command: Command, file: str) -> Invocation | None:
    program = find_program(command.words)
    if program is None:
        return None
    flags = split_flags(program.arguments, program.product, file)
    return Invocation(program.product, program.words, flags, dict(command.environment))


def _is_restart(command: Command, started: list[Command]) -> bool:
    """Return whether a command restarts an engine: it repeats an earlier foreground command."""
    is_detached = command.in_background or "-d" in command.words or "--detach" in command.words
    return command in started and not is_detached


def _has_prefill_setting(flags: dict[str, SourcedValue]) -> bool:
    return any(_value_of(flags, name) == value for name, value in _PREFILL_SETTINGS.items())


def _is_first_node(flags: dict[str, SourcedValue]) -> bool:
    return "node-rank" not in flags or flags["node-rank"].value == "0"


def _value_of(flags: dict[str, SourcedValue], name: str) -> object:
    return flags[name].value if name in flags else None


def _record_unread(command: Command, invocation: Invocation, file: str, evidence: Evidence) -> None:
    """Record the reasons why the command may differ in a real run, for the user to settle."""
    problems = sorted(command.doubts) + describe_unknown_values(invocation.flags)
    if "--env-file" in command.words:
        problems.append("it takes variables from another file with --env-file")
    evidence.unread += [f"{file}: {problem}" for problem in problems]


def _record_image_version(command: Command, file: str, evidence: Evidence) -> None:
    image = find_vllm_image(command.words)
    if image and re.match(r"\d+\.\d+", image.tag):
        evidence.version = SourcedValue(image.tag, f"{file}: the image's tag")


def _record_server(
    invocation: Invocation, flags: dict[str, SourcedValue], evidence: Evidence
) -> None:
    # `flags` holds only the last --l2-adapter, and all of them are needed.
    adapters = [flag.values[0] for flag in invocation.flags_named(L2_ADAPTER) if flag.values]
    if adapters:
        flags[L2_ADAPTER] = flags[L2_ADAPTER].with_value(adapters)
    else:
        flags.pop(L2_ADAPTER, None)
    evidence.lmcache_server_flags = flags
    evidence.commands[SERVER] = invocation


def _record_engine(
    invocation: Invocation,
    process: str,
    flags: dict[str, SourcedValue],
    file: str,
    evidence: Evidence,
) -> None:
    """Record one engine's command, and refuse it if it differs from others in the same pool."""
    evidence.record_engine(invocation.product, f"{file}: the launch command")
    earlier_flags = evidence.flags_by_process.get(process, flags)
    shared_names = (earlier_flags.keys() | flags.keys()) - _PER_REPLICA_FLAGS
    for name in sorted(shared_names):
        if _value_of(earlier_flags, name) != _value_of(flags, name):
            raise InputError(
                f"{file}: it starts engines that differ in --{name}; import one kind of "
                "replica at a time"
            )
    evidence.flags_by_process[process] = earlier_flags | flags
    evidence.commands.setdefault(process, invocation)


def _record_variables(
    variables: Variables, environment: dict[str, str], file: str, evidence: Evidence
) -> None:
    """Record the engine's `environment`. `variables` are all that the script set or may set."""
    names = dict.fromkeys([*environment, *variables.values, *variables.doubts])
    for name in names:
        if name.startswith("LMCACHE_") or name in _VARIABLES_READ_AS_FLAGS:
            _record_cache_variable(name, environment.get(name), variables, file, evidence)
        elif name.startswith(("VLLM_", "SGLANG_")) and name in environment:
            evidence.ignored.append(f"{file}: {name}")


def _record_cache_variable(
    name: str, value: str | None, variables: Variables, file: str, evidence: Evidence
) -> None:
    """Record a variable that configures the cache. `value` is None if the engine lacks it."""
    source = f"{file}: {name}"
    for doubt in sorted(variables.doubts.get(name, ())):
        evidence.unread.append(f"{source}: {doubt}")
    if value is None:
        if variables.lookup(name):
            evidence.unread.append(
                f"{source} is not exported before the engine starts, so it is left out"
            )
    elif value and not without_unknowns(value):  # it has only references to unknown text, as $X
        evidence.unread.append(f"{file}: the value of {name} comes from outside it")
    elif name in _VARIABLES_READ_AS_FLAGS:
        evidence.flags_from_variables[name] = SourcedValue(value, source)
    else:
        config_key = name.removeprefix("LMCACHE_").lower()
        evidence.lmcache_variables[config_key] = SourcedValue(value, source)
