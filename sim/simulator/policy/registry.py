"""The built-in rules by name, and making the one that a scenario names."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from sim.inputs.spec.choice import Choice
from sim.inputs.spec.plugins import AUTOSCALER, EVICTION_RULE, RESTORE_POLICY, ROUTER, Plugins
from sim.inputs.spec.policy import Policy
from sim.simulator.cache.eviction import CacheView, EvictionPolicy
from sim.simulator.policy.autoscaling import Hpa
from sim.simulator.policy.eviction import Clairvoyant, CostAware, Fifo, Lfu, Lru
from sim.simulator.policy.interfaces import Autoscaler, RestorePolicy, Router
from sim.simulator.policy.real_routers import Dynamo, LlmD, LlmDAffinity, Sglang
from sim.simulator.policy.restore import Adaptive, AlwaysLoad, Hybrid
from sim.simulator.policy.routing import LeastLoaded, PrefixAware, Random, RoundRobin
from sim.simulator.policy.s3fifo import S3Fifo

# These are read-only because a change would reach neither worker processes nor the keys of stored
# runs.
# To replace a built-in rule, pass a plug-in of the same name.
ROUTERS: Mapping[str, type[Router]] = MappingProxyType(
    {
        "round_robin": RoundRobin,
        "random": Random,
        "least_loaded": LeastLoaded,
        "prefix_aware": PrefixAware,
        "llm_d": LlmD,
        "llm_d_affinity": LlmDAffinity,
        "dynamo": Dynamo,
        "sglang": Sglang,
    }
)
EVICTION_RULES: Mapping[str, type[EvictionPolicy]] = MappingProxyType(
    {
        "lru": Lru,
        "lfu": Lfu,
        "fifo": Fifo,
        "s3fifo": S3Fifo,
        "cost": CostAware,
        "clairvoyant": Clairvoyant,
    }
)
# `recompute` and `hbm` differ from `load` only in having nothing to load from.
RESTORE_POLICIES: Mapping[str, type[RestorePolicy]] = MappingProxyType(
    {
        "recompute": AlwaysLoad,
        "hbm": AlwaysLoad,
        "load": AlwaysLoad,
        "adaptive": Adaptive,
        "hybrid": Hybrid,
    }
)


def _class_of(name: str, role: str, built_in: Mapping[str, Any], plugins: Plugins) -> Any:
    plugin = plugins.get(name)
    return plugin if plugin is not None and plugin.role == role else built_in[name]


def make_router(choice: Choice, plugins: Plugins) -> Router:
    router: Router = _class_of(choice.kind, ROUTER, ROUTERS, plugins)(**choice.options)
    return router


def make_autoscaler(choice: Choice, plugins: Plugins) -> Autoscaler:
    rule: Autoscaler = _class_of(choice.kind, AUTOSCALER, {"hpa": Hpa}, plugins)(**choice.options)
    return rule


def make_eviction(choice: Choice, cache: CacheView, plugins: Plugins) -> EvictionPolicy:
    rule: EvictionPolicy = _class_of(choice.kind, EVICTION_RULE, EVICTION_RULES, plugins)(
        cache, **choice.options
    )
    return rule


def make_restore_policy(policy: Policy, plugins: Plugins) -> RestorePolicy:
    rule: RestorePolicy = _class_of(policy.kind, RESTORE_POLICY, RESTORE_POLICIES, plugins)(
        **policy.options or {}
    )
    return rule
