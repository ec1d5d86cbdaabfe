"""From the evidence of a deployment to a commented scenario."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sim.deploy.draft import Draft, Settings, count
from sim.deploy.evidence import Evidence, Given
from sim.deploy.files import read_file
from sim.deploy.hub_names import HUB_NAMES, catalog_model, weight_dtype_in
from sim.deploy.metrics import Observed, observed_traffic
from sim.deploy.serving import caches_prefixes, read_capacity, read_serving
from sim.deploy.tiers import read_cache
from sim.deploy.traffic import read_traffic
from sim.errors import BadKey, InputError, quoted
from sim.physics.ledger import memory_ledger
from sim.spec import catalog
from sim.units import SIZE

MAX_FILES = 50
CANDIDATE = "with_dram"
_DEFAULT_HARDWARE = "h100-sxm"
_CANDIDATE_SHARE = 0.5  # of a replica's share of the node's memory


@dataclass
class Imported:
    draft: Draft
    ignored: list[str]
    observed: Observed | None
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
    flags = Settings(evidence.configured | evidence.flags | evidence.logged)  # a log says what the engine really took
    draft.values |= evidence.keys
    _choose_model(flags, model, evidence, draft)
    _choose_hardware(hardware, evidence, draft)
    observed = observed_traffic(evidence, interval_s) if evidence.scrapes else None
    try:
        read_serving(flags, evidence, draft)
        read_capacity(flags, evidence, draft)
        read_cache(flags, evidence, draft)
        _order_tiers(draft)
        scenario = draft.scenario()
        memory_ledger(scenario.model, scenario.hardware, scenario.serving)
        longest = flags.take("max-model-len")
        limit = (
            count(str(longest.value)) if longest and re.fullmatch(r"[1-9]\d{0,8}[kK]?", str(longest.value)) else None
        )
        read_traffic(evidence, observed, limit, draft)
    except BadKey as error:
        raise InputError(f"{error}; name the accelerator with --hardware, or import the launch command too") from None
    deployed = _choose_policies(flags, evidence, draft)
    if "serving.replicas" not in draft.values:
        draft.assumed.append("There is one replica.")
    _choose_router(evidence, draft)
    draft.assumed += [
        "Prices are those of the hardware profile, and the SLO is 2 s of TTFT and 50 ms of TPOT.",
        *evidence.assumed,
    ]
    if unread := list(dict.fromkeys(evidence.unread)):
        draft.set("unread", Given(unread, "settle each of these in the scenario, and then remove it"))
    return Imported(draft, list(dict.fromkeys([*evidence.ignored, *flags.left()])), observed, deployed)


def _own(reference: catalog.Reference) -> catalog.Reference:
    """A path must still lead there from wherever the scenario is saved."""
    return (
        str(found.resolve())
        if isinstance(reference, str | Path)
        and (found := catalog.existing_path(str(reference), Path()))
        and (found.is_file() or (found / "config.json").is_file())
        else reference
    )


def _choose_model(flags: Settings, model: catalog.Reference | None, evidence: Evidence, draft: Draft) -> None:
    names = [*filter(None, (flags.take("model"), flags.take("served-model-name"))), *evidence.model_hints]
    named = next((given for given in names if catalog_model(str(given.value))), None)
    local = next((given for given in names[:1] if catalog.existing_path(f"{given.value}/config.json", Path())), None)
    if model:
        draft.set("model", Given(_own(model), "--model"))
    elif local:
        draft.set("model", local, _own)
        return
    elif named:
        draft.set("model", named, lambda name: catalog_model(str(name)))
        if str(named.value).lower() != HUB_NAMES[draft.get("model")].lower():
            draft.assumed.append(
                f"The checkpoint has the shape of {HUB_NAMES[draft.get('model')]} and declares no KV type; "
                "--model takes its own config.json."
            )
    else:
        # Only the last part of a name is shown, and not its query: a URL may hold a secret.
        shown = quoted(re.split(r"[?#]", str(names[0].value))[0].rstrip("/").rpartition("/")[2]) if names else None
        problem = f"{names[0].source}: {shown} is no catalog model" if names else "no file names the model"
        raise InputError(f"{problem}; give --model with a catalog name or the model's config.json")
    dtype = next(((given, found) for given in names if (found := weight_dtype_in(str(given.value)))), None)
    if dtype and "serving.weight_dtype" not in draft.values:
        draft.set("serving.weight_dtype", dtype[0], lambda _: dtype[1])


def _choose_hardware(hardware: catalog.Reference | None, evidence: Evidence, draft: Draft) -> None:
    if hardware:
        draft.set("hardware", Given(_own(hardware), "--hardware"))
    elif hint := evidence.hardware_hint if "hardware" not in draft.values else None:
        draft.assume(
            "hardware",
            hint.value,
            f"The accelerator is {hint.value}, since {hint.source} mentions it; --hardware names another.",
        )
    elif "hardware" not in draft.values:
        draft.assume(
            "hardware",
            _DEFAULT_HARDWARE,
            f"The accelerator is {_DEFAULT_HARDWARE}, since no file names one; --hardware names another.",
        )


def _choose_router(evidence: Evidence, draft: Draft) -> None:
    """It matters even to a lone replica, since the decision may add others."""
    if "serving.routing" in draft.values:
        return
    if hint := evidence.router_hint:
        draft.assume("serving.routing", hint.value, f"The router is {hint.value}, since {hint.source} mentions it.")
    elif evidence.has_service or "serving.replicas" in draft.values:
        draft.assume("serving.routing", "random", "Requests are routed at random, as a plain Service routes them.")
    else:
        draft.assumed.append("Further replicas would stand behind llm-d's router; serving.routing names another.")


def _order_tiers(draft: Draft) -> None:
    """A scenario lists its tiers nearest first."""
    for medium in ("dram", "nvme", "remote"):
        for path in [path for path in draft.values if path.startswith(f"cache.tiers.{medium}.")]:
            draft.values[path] = draft.values.pop(path)


def _choose_policies(flags: Settings, evidence: Evidence, draft: Draft) -> str:
    scenario, caches = draft.scenario(), caches_prefixes(flags)
    if scenario.cache.tiers:
        draft.set("policies", Given(["recompute", "hbm", "load"], "'load' is the deployment as it runs"))
        if not caches:
            draft.assumed.append(
                "Prefixes are cached in HBM too, though the command turns that off: a tier alone is not modelled."
            )
        return "load"
    hardware, deployed = scenario.hardware, "hbm" if caches else "recompute"
    size = (
        hardware.host_memory.capacity_bytes
        * scenario.serving.accelerators
        / hardware.accelerators_per_node
        * _CANDIDATE_SHARE
    )
    cache = {
        "connector": scenario.serving.traits.connector,
        "tiers": {"dram": {"capacity": SIZE.short(size)}},
    }
    policies = ["recompute", "hbm", {"name": CANDIDATE, "kind": "load", "cache": cache}]
    draft.set(
        "policies",
        Given(policies, f"'{deployed}' is the deployment as it runs, and '{CANDIDATE}' adds half of the host's memory"),
    )
    return deployed
