"""What `import` has to choose where the files may not say: the model, the hardware, the router and
the policies.
"""

import re
from pathlib import Path

from sim.errors import InputError, quoted
from sim.inputs.deploy.draft import Draft, Settings
from sim.inputs.deploy.evidence import Evidence
from sim.inputs.deploy.flags import Given
from sim.inputs.deploy.hub_names import HUB_NAMES, catalog_model, weight_dtype_in
from sim.inputs.deploy.serving import caches_prefixes
from sim.inputs.spec import catalog
from sim.units import SIZE

CANDIDATE = "with_dram"
_DEFAULT_HARDWARE = "h100-sxm"
_CANDIDATE_SHARE = 0.5  # of a replica's share of the node's memory


def _own(reference: catalog.Reference) -> catalog.Reference:
    """A path must still lead there from wherever the scenario is saved."""
    return (
        str(found.resolve())
        if isinstance(reference, str | Path)
        and (found := catalog.existing_path(str(reference), Path()))
        and (found.is_file() or (found / "config.json").is_file())
        else reference
    )


def choose_model(
    flags: Settings, model: catalog.Reference | None, evidence: Evidence, draft: Draft
) -> None:
    names = [
        *filter(None, (flags.take("model"), flags.take("served-model-name"))),
        *evidence.model_hints,
    ]
    named = next((given for given in names if catalog_model(str(given.value))), None)
    local = next(
        (
            given
            for given in names[:1]
            if catalog.existing_path(f"{given.value}/config.json", Path())
        ),
        None,
    )
    if model:
        draft.set("model", Given(_own(model), "--model"))
    elif local:
        draft.set("model", local, _own)
        return
    elif named:
        draft.set("model", named, lambda name: catalog_model(str(name)))
        if str(named.value).lower() != HUB_NAMES[draft.get("model")].lower():
            draft.assumed.append(
                f"The checkpoint has the shape of {HUB_NAMES[draft.get('model')]} and declares no "
                "KV type; --model takes its own config.json."
            )
    else:
        # Only the last part of a name is shown, and not its query: a URL may hold a secret.
        shown = (
            quoted(re.split(r"[?#]", str(names[0].value))[0].rstrip("/").rpartition("/")[2])
            if names
            else None
        )
        problem = (
            f"{names[0].source}: {shown} is no catalog model"
            if names
            else "no file names the model"
        )
        raise InputError(f"{problem}; give --model with a catalog name or the model's config.json")
    dtype = next(
        ((given, found) for given in names if (found := weight_dtype_in(str(given.value)))), None
    )
    if dtype and "serving.weight_dtype" not in draft.values:
        draft.set("serving.weight_dtype", dtype[0], lambda _: dtype[1])


def choose_hardware(hardware: catalog.Reference | None, evidence: Evidence, draft: Draft) -> None:
    if hardware:
        draft.set("hardware", Given(_own(hardware), "--hardware"))
    elif hint := evidence.hardware_hint if "hardware" not in draft.values else None:
        draft.assume(
            "hardware",
            hint.value,
            f"The accelerator is {hint.value}, since {hint.source} mentions it; --hardware names "
            "another.",
        )
    elif "hardware" not in draft.values:
        draft.assume(
            "hardware",
            _DEFAULT_HARDWARE,
            f"The accelerator is {_DEFAULT_HARDWARE}, since no file names one; --hardware names "
            "another.",
        )


def choose_router(evidence: Evidence, draft: Draft) -> None:
    """It matters even to a lone replica, since the decision may add others."""
    if "serving.routing" in draft.values or "serving.routing.kind" in draft.values:
        return
    if hint := evidence.router_hint:
        draft.assume(
            "serving.routing",
            hint.value,
            f"The router is {hint.value}, since {hint.source} mentions it.",
        )
    elif evidence.has_service or "serving.replicas" in draft.values:
        draft.assume(
            "serving.routing",
            "random",
            "Requests are routed at random, as a plain Service routes them.",
        )
    else:
        draft.assumed.append(
            "Further replicas would stand behind Dynamo's router; serving.routing names another."
        )


def choose_policies(flags: Settings, draft: Draft) -> str:
    scenario, caches = draft.scenario(), caches_prefixes(flags)
    if scenario.cache.tiers:
        draft.set(
            "policies", Given(["recompute", "hbm", "load"], "'load' is the deployment as it runs")
        )
        if not caches:
            draft.assumed.append(
                "Prefixes are cached in HBM too, though the command turns that off: a tier alone "
                "is not modelled."
            )
        return "load"
    hardware, deployed = scenario.hardware, "hbm" if caches else "recompute"
    size = (
        hardware.node_bytes("dram")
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
        Given(
            policies,
            f"'{deployed}' is the deployment as it runs, and '{CANDIDATE}' adds half of the host's "
            "memory",
        ),
    )
    return deployed
