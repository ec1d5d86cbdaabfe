"""The assumptions that the answer depends on most, each with how far and which way it would
move.
"""

from sim.decision.sizing.swings import Swing
from sim.interfaces.wording.words import capitalized, speed_text
from sim.units import usd_text


def assumption_text(swing: Swing) -> str:
    cause = _cause(swing)
    what = "saving" if swing.of_saving else "bill"
    if round(swing.after_usd) == round(swing.before_usd):
        effect = f"stays at {usd_text(swing.before_usd)}"
    else:
        direction = "rises" if swing.after_usd > swing.before_usd else "falls"
        effect = f"{direction} from {usd_text(swing.before_usd)} to {usd_text(swing.after_usd)}"
    return capitalized(f"with {cause}, the {what} {effect} a month.")


def _cause(swing: Swing) -> str:
    if swing.what_if is None:
        direction = "dearer" if swing.price_factor > 1 else "cheaper"
        return f"{swing.priced} {abs(swing.price_factor - 1):.0%} {direction}"
    if swing.what_if.test.reuse_share < 1:
        return f"{1 - swing.what_if.test.reuse_share:.0%} less reuse"
    if swing.what_if.test.machine.is_typical:
        return "a machine as fast as predicted"
    return f"a machine {speed_text(swing.what_if.step_stretch)} than predicted"
