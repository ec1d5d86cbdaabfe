"""The assumptions that the answer depends on most, each with how far and which way it would
move.
"""

from sim.decision.swings import Swing
from sim.explain.words import capitalized, perturbation_text
from sim.units import usd_text


def assumption_text(swing: Swing) -> str:
    if swing.perturbation:
        cause = perturbation_text(swing.perturbation)
    else:
        cause = (
            f"{swing.priced} {abs(swing.price_factor - 1):.0%} "
            f"{'dearer' if swing.price_factor > 1 else 'cheaper'}"
        )
    what = "saving" if swing.of_saving else "bill"
    if round(swing.after_usd) == round(swing.before_usd):
        effect = f"stays at {usd_text(swing.before_usd)}"
    else:
        direction = "rises" if swing.after_usd > swing.before_usd else "falls"
        effect = f"{direction} from {usd_text(swing.before_usd)} to {usd_text(swing.after_usd)}"
    return capitalized(f"with {cause}, the {what} {effect} a month.")
