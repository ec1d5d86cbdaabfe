"""The commands of one policy, in the flags that kvworth models and in each product's own units."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from sim.inputs.deploy.evidence import VLLM
from sim.inputs.deploy.hub_names import HUB_NAMES
from sim.inputs.deploy.invocation import Invocation
from sim.inputs.deploy.launch import DECODE, ENGINE, PREFILL, SERVER, Launch, Remarks
from sim.inputs.deploy.products.engines import ENGINES
from sim.inputs.deploy.routers import write_router
from sim.inputs.deploy.tier_writing import Tiers
from sim.inputs.spec import catalog
from sim.inputs.spec.choice import Choice
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import ROUTER_NAMES

Commands = Mapping[str, Invocation]  # by process


@dataclass
class Generated:
    commands: dict[str, Invocation]
    remarks: Remarks


def generate(scenario: Scenario, policy: Policy, own: Commands, before: Commands) -> Generated:
    """`own` are the user's commands, if any, and `before` is what this gave for them when they were
    imported.
    """
    scenario, remarks = scenario.only(policy), Remarks()
    connector = (
        re.sub(r" \(changed\)$", "", scenario.cache.connector_in_use.name)
        if scenario.cache.tiers
        else None
    )
    product = _product(scenario, connector, remarks)
    engine, checkpoint = ENGINES[product], _checkpoint(scenario, remarks)
    if connector and connector not in engine.CONNECTORS:
        usable = (
            "lmcache_server"
            if connector == "lmcache" and product == "sglang"
            else next(iter(engine.CONNECTORS))
        )
        remarks.notes.append(
            f"The connector '{connector}' cannot be exported, so the command uses '{usable}'; "
            "simulate that one too."
        )
        connector = usable
    serving = scenario.serving
    pools = (
        {PREFILL: (PREFILL, serving.entry), ENGINE: (DECODE, serving)}
        if serving.prefilling_replicas
        else {}
    )
    commands: dict[str, Invocation] = {}
    for process, (role, pool) in (pools or {ENGINE: ("", serving)}).items():
        earlier = [each for each in (own.get(process), before.get(process)) if each]
        stated = frozenset(
            name for each in earlier for name in (*each.variables, *(f.name for f in each.flags))
        )
        command = Invocation(product, engine.PROGRAM)
        launch = Launch(
            scenario.tuned(serving=pool), command, role or None, remarks, own.get(process), stated
        )
        engine.write(launch, checkpoint)
        if connector and (tiers := Tiers(launch, connector)).by_medium:
            engine.CONNECTORS[connector](tiers)
            remarks.notes += [
                f"The tier or connector setting `{key}` has no counterpart." for key in tiers.unsaid
            ]
        engine.finish(launch)
        commands |= (
            {SERVER: launch.server, process: command} if launch.server else {process: command}
        )
    _describe_fleet(scenario, remarks)
    _describe_policy(scenario, policy, remarks)
    return Generated(commands, remarks)


def _product(scenario: Scenario, connector: str | None, remarks: Remarks) -> str:
    """A connector that only another engine has decides whose command it is."""
    traits = scenario.serving.traits
    product: str = traits.program or VLLM
    if connector not in (*ENGINES[product].CONNECTORS, "lmcache"):
        product = next(
            (name for name, engine in ENGINES.items() if connector in engine.CONNECTORS), product
        )
    if traits.program is None:
        remarks.notes.append(
            f"No command is written for the engine {traits.name}. This one is for {product}."
        )
    elif traits.program != product or not isinstance(scenario.serving.engine, str):
        remarks.notes.append(
            f"The command is for {product}, and the figures were not simulated with "
            f"serving.engine: {product}."
        )
    return product


def _checkpoint(scenario: Scenario, remarks: Remarks) -> str:
    name = scenario.model.name
    if name in HUB_NAMES:
        return HUB_NAMES[name]
    remarks.notes.append(
        "The model is not in the catalog, so put its hub name or its folder in the place of its "
        "name."
    )
    return f"./{name}" if name.startswith("-") else name


def _describe_fleet(scenario: Scenario, remarks: Remarks) -> None:
    serving = scenario.serving
    if scenario.hardware.name in catalog.hardware_names():
        remarks.beside = {"hardware": scenario.hardware.name, **remarks.beside}
    prefill = serving.prefilling_replicas
    if prefill:
        remarks.beside["serving.prefill.replicas"] = prefill
    if serving.fleet_replicas > 1:
        remarks.beside["serving.replicas"] = others = serving.fleet_replicas - prefill
        if serving.routing.kind in ROUTER_NAMES:
            remarks.beside |= _routing_keys(serving.routing)
        started = (
            f"{prefill} to prefill and {others} to decode"
            if prefill
            else f"{others} replicas in all"
        )
        is_oracle = serving.routing.kind == "prefix_aware"
        ideal = (
            ", which has perfect knowledge; llm-d's precise index is nearest" if is_oracle else ""
        )
        remarks.notes.append(
            f"Start {started}, behind a router. The figures are for "
            f"'{serving.routing.kind}'{ideal}."
        )
    if serving.entry_replicas > 1 or serving.autoscaling:
        write_router(scenario, remarks)
    if scaling := serving.autoscaling:
        targets = ", ".join(f"{metric} {target:g}" for metric, target in scaling.target if target)
        remarks.notes.append(
            f"Scale from {serving.min_replicas} to {scaling.max_replicas} replicas, on: {targets}."
        )
    if (
        max(serving.accelerators, serving.entry.accelerators)
        > scenario.hardware.accelerators_per_node
    ):
        remarks.notes.append(
            "A replica spans nodes, so it needs the flags that give each node its rank and the "
            "others' addresses."
        )
    if drafts := serving.speculative:
        remarks.beside["serving.speculative.acceptance"] = drafts.acceptance
        if drafts.draft_layers:
            remarks.notes.append(
                "The drafts come from the model's own MTP layer; without one, name a draft model."
            )


def _routing_keys(routing: Choice) -> dict[str, str]:
    if not routing.options:
        return {"serving.routing": routing.kind}
    written = routing.written()
    return {f"serving.routing.{key}": str(written[key]).replace(" ", "") for key in written}


def _describe_policy(scenario: Scenario, policy: Policy, remarks: Remarks) -> None:
    if policy.loads and policy.kind != "load" and scenario.cache.tiers:
        remarks.notes.append(
            f"The product loads every hit, as the policy 'load' does; '{policy.kind}' has no "
            "counterpart."
        )
    asked = {
        "prefetch": policy.prefetch,
        "lookahead": policy.lookahead_s,
        "overlap": policy.overlap,
        "peers": policy.peers,
        "cache.eviction": scenario.cache.eviction.kind != "lru",
        "serving.hold_prefill_steps": scenario.serving.hold_prefill_steps,
    }
    remarks.notes += [f"`{key}` has no counterpart." for key, value in asked.items() if value]
