"""The schedulers, under the names that an engine's profile uses for `scheduler`."""

from collections.abc import Mapping
from types import MappingProxyType

from sim.simulator.engine.schedulers.base import Scheduler
from sim.simulator.engine.schedulers.mixed import MixedScheduler
from sim.simulator.engine.schedulers.no_evict import NoEvictScheduler
from sim.simulator.engine.schedulers.prefill_first import PrefillFirstScheduler

SCHEDULERS: Mapping[str, type[Scheduler]] = MappingProxyType(
    {"mixed": MixedScheduler, "prefill_first": PrefillFirstScheduler, "no_evict": NoEvictScheduler}
)
