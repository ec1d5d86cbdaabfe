"""The base classes of routers, restore policies and autoscalers. docs/plugins.md has examples.

The compiled build leaves this file as plain Python, so that plug-ins can extend its classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from sim.inputs.spec.plugins import AUTOSCALER, RESTORE_POLICY, ROUTER, Plugin
from sim.simulator.policy.offer import Offer, Plan
from sim.simulator.policy.views import FleetView, RequestView, ScalingView


class Router(Plugin, ABC):
    """Sends each request to a replica. A fleet of one replica does not ask its router."""

    role: ClassVar[str] = ROUTER
    # Whether the router tokenizes each prompt. That time is added to the engine's own.
    tokenizes = False
    # Set this to keep the router, and have `fleet_changed` called, when replicas come or go.
    # Otherwise, a new router with no records takes its place.
    follows_changes = False

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        """Replicas have been added or removed, so positions in `fleet.replicas` have changed.

        `was[i]` is the former position of the replica that is now at `i`, or None if it is new.
        """

    @abstractmethod
    def choose(self, request: RequestView, fleet: FleetView) -> int:
        """Return the position in `fleet.replicas` of the replica that gets the request."""

    def prefilled(self, request: RequestView, replica: int) -> None:
        """The request has produced its first token."""

    def finished(self, request: RequestView, replica: int) -> None:
        """The request has left the replica."""


class RestorePolicy(Plugin, ABC):
    """Decides whether a request loads a prefix that HBM lacks, or recomputes it.

    Each replica has its own instance.
    """

    role: ClassVar[str] = RESTORE_POLICY

    @abstractmethod
    def choose(self, offer: Offer) -> Plan:
        """Return `offer.load()` or `offer.recompute()`.

        If the request then finds no room in HBM, the policy is asked again later.
        """

    def shares_load(self, wait_s: float, recompute_s: float) -> bool:
        """Return whether to wait for a load of the same prefix that another request has started.

        That load is expected to end in `wait_s`. Computing its tokens would take `recompute_s`.
        """
        return True


class Autoscaler(Plugin, ABC):
    """Decides how many replicas the fleet should have."""

    role: ClassVar[str] = AUTOSCALER

    @abstractmethod
    def wanted(self, fleet: ScalingView) -> int:
        """Return a number of replicas.

        The limits, stabilization windows and rates of `serving.autoscaling` are applied to it.
        """
