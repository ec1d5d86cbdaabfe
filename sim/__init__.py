"""kvworth: is KV caching worth it?

The names in `__all__` are the public API; everything in the subpackages may change. They are imported on first
use, so that the light commands start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sim.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from sim.cache.eviction import CacheView, EvictionPolicy, RankedEviction
    from sim.cache.tree import Node
    from sim.calibration.calibrate import calibrate
    from sim.calibration.probe import probe
    from sim.calibration.validate import validate
    from sim.deploy.launch import export
    from sim.errors import InputError
    from sim.lookup.price import price
    from sim.lookup.size import size
    from sim.lookup.trace import trace
    from sim.policy.interfaces import RestorePolicy, Router
    from sim.policy.offer import Offer, Plan
    from sim.policy.views import FleetView, ReplicaView, RequestView
    from sim.spec.scenario import Scenario, load_scenario
    from sim.studies.adopt import import_deployment
    from sim.studies.breakeven import breakeven
    from sim.studies.plan import plan
    from sim.studies.run import RunResult, run
    from sim.studies.sweep.result import load_sweep
    from sim.studies.sweep.sweep import sweep

__all__ = [
    "CacheView",
    "EvictionPolicy",
    "FleetView",
    "InputError",
    "Node",
    "Offer",
    "Plan",
    "RankedEviction",
    "ReplicaView",
    "RequestView",
    "RestorePolicy",
    "Router",
    "RunResult",
    "Scenario",
    "breakeven",
    "calibrate",
    "export",
    "import_deployment",
    "load_scenario",
    "load_sweep",
    "plan",
    "price",
    "probe",
    "run",
    "size",
    "sweep",
    "trace",
    "validate",
]

_HOMES = {
    "Router": "policy.interfaces",
    "RequestView": "policy.views",
    "ReplicaView": "policy.views",
    "FleetView": "policy.views",
    "RestorePolicy": "policy.interfaces",
    "Offer": "policy.offer",
    "Plan": "policy.offer",
    "EvictionPolicy": "cache.eviction",
    "RankedEviction": "cache.eviction",
    "CacheView": "cache.eviction",
    "Node": "cache.tree",
    "InputError": "errors",
    "RunResult": "studies.run",
    "Scenario": "spec.scenario",
    "breakeven": "studies.breakeven",
    "calibrate": "calibration.calibrate",
    "export": "deploy.launch",
    "import_deployment": "studies.adopt",
    "load_scenario": "spec.scenario",
    "load_sweep": "studies.sweep.result",
    "plan": "studies.plan",
    "price": "lookup.price",
    "probe": "calibration.probe",
    "run": "studies.run",
    "size": "lookup.size",
    "sweep": "studies.sweep.sweep",
    "trace": "lookup.trace",
    "validate": "calibration.validate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sim' has no attribute {name!r}")
    return getattr(import_module(f"sim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
