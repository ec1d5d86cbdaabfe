"""Sentences on sensitivity: how the bill or the saving moves if one assumption is wrong.

A `Swing` holds one changed assumption, and the dollars a month before and after the change.
"""

from sim.decision.sizing.swings import Swing
from sim.interfaces.wording.words import speed_text
from sim.units import usd_text


def assumption_text(swing: Swing) -> str:
    """Return a sentence such as "With 25% less reuse, the bill stays at $9,000 a month."."""
    subject = "saving" if swing.of_saving else "bill"
    return f"With {_changed_assumption(swing)}, the {subject} {_effect(swing)} a month."


def _changed_assumption(swing: Swing) -> str:
    if swing.what_if is None:  # a price changed, which takes no new simulation
        direction = "dearer" if swing.price_factor > 1 else "cheaper"
        return f"{swing.priced} {abs(swing.price_factor - 1):.0%} {direction}"
    test = swing.what_if.test
    if test.reuse_share < 1:
        return f"{1 - test.reuse_share:.0%} less reuse"
    if test.machine.is_typical:
        return "a machine as fast as predicted"
    return f"a machine {speed_text(swing.what_if.step_stretch)} than predicted"


def _effect(swing: Swing) -> str:
    before = usd_text(swing.before_usd)
    after = usd_text(swing.after_usd)
    if round(swing.after_usd) == round(swing.before_usd):
        return f"stays at {before}"
    if swing.after_usd > swing.before_usd:
        return f"rises from {before} to {after}"
    return f"falls from {before} to {after}"
