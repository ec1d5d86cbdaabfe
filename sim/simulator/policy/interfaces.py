"""The interfaces of plug-ins.

The compiled build leaves this plain, so that plug-ins can extend it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from sim.inputs.spec.plugins import AUTOSCALER, RESTORE_POLICY, ROUTER, Plugin
from sim.simulator.policy.offer import Offer, Plan
from sim.simulator.policy.views import FleetView, RequestView, ScalingView


class Router(Plugin, ABC):
    """Sends each request to a replica. It is not asked where there is only one."""

    role: ClassVar[str] = ROUTER
    tokenizes = False  # whether it has each prompt tokenized for itself, which then happens twice
    # Whether it has `fleet_changed`. If not, each change of the fleet gets a new instance.
    follows_changes = False

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        """Replicas have come or gone.

        `was` has the former position of each that now serves, or None for a new one.
        """

    @abstractmethod
    def choose(self, request: RequestView, fleet: FleetView) -> int:
        """Return a position in `fleet.replicas`."""

    def prefilled(self, request: RequestView, replica: int) -> None:
        """The request's first token is out."""

    def finished(self, request: RequestView, replica: int) -> None:
        """The request has left the replica."""


class RestorePolicy(Plugin, ABC):
    """Chooses for each request between loading and recomputing.

    Each replica has an instance of its own.
    """

    role: ClassVar[str] = RESTORE_POLICY

    @abstractmethod
    def choose(self, offer: Offer) -> Plan:
        """Return `offer.load()` or `offer.recompute()`.

        A request that finds no room is offered again later.
        """

    def shares_load(self, wait_s: float, recompute_s: float) -> bool:
        """Return whether to wait for a load of the same prefix that another request has started."""
        return True


class Autoscaler(Plugin, ABC):
    """Says how many replicas are wanted.

    The limits, windows and rates of `serving.autoscaling` then apply.
    """

    role: ClassVar[str] = AUTOSCALER

    @abstractmethod
    def wanted(self, fleet: ScalingView) -> int: ...
