"""The schedulers by the names that `EngineSpec.scheduler` takes."""

from collections.abc import Mapping
from types import MappingProxyType

from sim.engine.schedulers.base import Scheduler
from sim.engine.schedulers.mixed import MixedScheduler
from sim.engine.schedulers.no_evict import NoEvictScheduler
from sim.engine.schedulers.prefill_first import PrefillFirstScheduler

SCHEDULERS: Mapping[str, type[Scheduler]] = MappingProxyType(
    {"mixed": MixedScheduler, "prefill_first": PrefillFirstScheduler, "no_evict": NoEvictScheduler}
)
