"""From the evidence of a deployment to a commented scenario."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sim.errors import BadKey, InputError
from sim.inputs.deploy.choices import choose_hardware, choose_model, choose_policies, choose_router
from sim.inputs.deploy.counters import Counters, Traffic
from sim.inputs.deploy.draft import Draft, Settings, count
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.generate import generate
from sim.inputs.deploy.launch import ENGINE, PREFILL
from sim.inputs.deploy.observed import set_observed
from sim.inputs.deploy.products.engines import ENGINES
from sim.inputs.deploy.readers.files import read_file
from sim.inputs.deploy.secrets import without_secrets
from sim.inputs.deploy.serving import read_capacity, read_prefill_pool, read_serving
from sim.inputs.deploy.tier_rates import assume_other_rates
from sim.inputs.deploy.traffic import set_benchmark_traffic, set_example_traffic
from sim.inputs.spec import catalog
from sim.simulator.physics.ledger import pool_ledgers

MAX_FILES = 50


@dataclass
class Imported:
    draft: Draft
    ignored: list[str]
    traffic: Traffic | None  # that the metrics show
    deployed: str  # the policy that stands for the deployment as it runs


def import_files(
    paths: Sequence[str | Path],
    model: catalog.Reference | None,
    hardware: catalog.Reference | None,
    interval_s: float | None,
) -> Imported:
    if not 1 <= len(paths) <= MAX_FILES:
        raise InputError(f"give 1 to {MAX_FILES} files, not {len(paths)}")
    evidence, draft = Evidence(), Draft()
    for path in paths:
        read_file(Path(path), evidence)
    flags, prefill_flags = _pools(evidence)
    draft.values |= evidence.keys
    _start_within_limits(draft)
    choose_model(flags, model, evidence, draft)
    choose_hardware(hardware, evidence, draft)
    counters = Counters(evidence) if evidence.scrapes else None
    traffic = counters.traffic(interval_s, evidence.assumed) if counters else None
    try:
        _read_fleet(flags, prefill_flags, evidence, draft)
        deployed = choose_policies(prefill_flags or flags, draft)
        choose_router(evidence, draft)
        longest = _longest_context(flags)
        if counters and traffic:
            set_observed(counters, traffic, deployed, evidence, draft)
        elif evidence.workload:
            set_benchmark_traffic(evidence.workload, draft)
        else:
            set_example_traffic(longest, draft)
    except BadKey as error:
        raise InputError(
            f"{error}; name the accelerator with --hardware, or import the launch command too"
        ) from None
    assume_other_rates(draft)
    if "serving.replicas" not in draft.values:
        draft.assumed.append("There is one replica.")
    draft.assumed += [
        "Prices are those of the hardware profile, and the SLO is 2 s of TTFT and 50 ms of TPOT.",
        *evidence.assumed,
    ]
    _keep_commands(evidence, deployed, draft)
    if unread := list(dict.fromkeys(evidence.unread)):
        draft.set(
            "unread", Given(unread, "settle each of these in the scenario, and then remove it")
        )
    return Imported(draft, _ignored(flags, prefill_flags, evidence), traffic, deployed)


def _pools(evidence: Evidence) -> tuple[Settings, Settings | None]:
    """Return the settings of the engines that decode, and of those that only prefill if there are
    both.
    """
    if ENGINE not in evidence.commands and PREFILL in evidence.commands:
        evidence.commands[ENGINE], evidence.flags[ENGINE] = (
            evidence.commands.pop(PREFILL),
            evidence.flags.pop(PREFILL),
        )
        if replicas := evidence.keys.pop("serving.prefill.replicas", None):
            evidence.keys["serving.replicas"] = replicas
    shared = evidence.configured | evidence.variables
    # A log says what it really took.
    flags = Settings(shared | evidence.flags.get(ENGINE, {}) | evidence.logged)
    if (file := flags.take("config")) and not evidence.configured:
        evidence.unread.append(f"{file.source}: it names a file of settings; import that too")
    return flags, Settings(shared | evidence.flags[PREFILL]) if PREFILL in evidence.flags else None


def _start_within_limits(draft: Draft) -> None:
    """An autoscaler overrules the replicas of its Deployment."""
    least, most = (
        draft.get(f"serving.{key}") for key in ("min_replicas", "autoscaling.max_replicas")
    )
    if (
        type(least) is int
        and type(most) is int
        and not least <= (own := draft.get("serving.replicas", 1)) <= most
    ):
        draft.set("serving.replicas", Given(min(max(own, least), most), "the autoscaler's limits"))


def _read_fleet(
    flags: Settings, prefill_flags: Settings | None, evidence: Evidence, draft: Draft
) -> None:
    read_serving(flags, evidence, draft)
    read_capacity(flags, evidence, draft)
    if prefill_flags:
        read_prefill_pool(prefill_flags, evidence, draft)
    ENGINES[evidence.product].read_cache(prefill_flags or flags, evidence, draft)
    _order_tiers(draft)
    pool_ledgers(draft.scenario())  # it fails where the model does not fit


def _longest_context(flags: Settings) -> int | None:
    longest = flags.take("max-model-len")
    return (
        count(str(longest.value))
        if longest and re.fullmatch(r"[1-9]\d{0,8}[kK]?", str(longest.value))
        else None
    )


def _ignored(flags: Settings, prefill_flags: Settings | None, evidence: Evidence) -> list[str]:
    """Of two pools, a flag that either has read counts as read."""
    left = flags.rest()
    if prefill_flags:
        own, others = evidence.flags[ENGINE], prefill_flags.rest()
        left = {
            name: given
            for name, given in left.items()
            if name in others or name not in evidence.flags[PREFILL]
        }
        left |= {name: given for name, given in others.items() if name not in own}
    rests = (evidence.lmcache_file | evidence.lmcache, evidence.lmcache_server, left)
    sources = [given.source for rest in rests for given in rest.values() if given.spelled_out]
    return list(dict.fromkeys([*evidence.ignored, *sources]))


def _keep_commands(evidence: Evidence, deployed: str, draft: Draft) -> None:
    if ENGINE not in evidence.commands:
        return
    scenario = draft.scenario()
    safe = {process: without_secrets(command) for process, command in evidence.commands.items()}
    own = {process: command for process, (command, _) in safe.items()}
    made = generate(scenario, scenario.policy_named(deployed), own, {})
    for process, command in own.items():
        draft.set(f"deployed.commands.{process}", Given(command.text, "what `export` changes"))
    for process, command in made.commands.items():
        draft.set(
            f"deployed.modelled.{process}", Given(command.text, "the part of it that is simulated")
        )
    if made.remarks.files:
        draft.set("deployed.files", Given(made.remarks.files, "likewise"))
    draft.set("deployed.replicas", Given(scenario.serving.fleet_replicas, "as imported"))
    if left_out := list(dict.fromkeys(name for _, names in safe.values() for name in names)):
        draft.set("deployed.left_out", Given(left_out, "these variables may be secret"))


def _order_tiers(draft: Draft) -> None:
    """A scenario lists its tiers nearest first."""
    for medium in ("dram", "nvme", "remote"):
        for path in [path for path in draft.values if path.startswith(f"cache.tiers.{medium}.")]:
            draft.values[path] = draft.values.pop(path)
