"""The verdict in money, in words."""

from collections.abc import Iterator

from sim.studies.baselines import tiers_of
from sim.studies.money import Money
from sim.studies.verdict import Ranking
from sim.units import SIZE


def usd(value: float) -> str:
    """Three digits are more than any search here can tell apart."""
    return f"${float(f'{value:.3g}'):,.0f}" if value >= 10 else f"${value:.2f}" if value >= 0.1 else f"${value:.2g}"


def _count(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def money_text(money: Money, ranking: Ranking) -> str:
    return " ".join(filter(None, (headline(money, ranking), _bills(money), *_tiers(money))))


def headline(money: Money, ranking: Ranking) -> str:
    worth, judges_speed = money.worth, money.scenario.objective != "cost"
    tier, verb = ("the tier", "is") if len(worth.tiers) == 1 else ("the tiers", "are")
    if worth.cheapest is None:
        return (
            "No policy meets the SLO at any rate, so there is no cost to compare; loosen `slo`, or use faster replicas."
        )
    if worth.pays is False:
        faster = judges_speed and ranking.worth_it
        return "Caching is faster and does not pay." if faster else "Caching is not worth it: it does not pay."
    if worth.tiers_pay is False:
        faster = judges_speed and ranking.tiers_worth_it
        finding = "loading from a tier is faster and does not pay" if faster else "loading from a tier does not pay"
        return f"Caching is worth it, but only in HBM: {finding}." if worth.pays else f"Next to HBM alone, {finding}."
    if worth.tiers_pay:
        alone = f"Next to HBM alone, {tier} {verb} worth it."
        return f"Caching is worth it, and so {verb} {tier} below HBM." if worth.pays else alone
    if worth.pays:
        return "Caching is worth it."
    if worth.uncached and len(worth.costs) > 1:
        return "The trace cannot be scaled far enough to say whether caching is worth it; try a smaller fleet."
    return "These policies cannot say whether caching is worth it: run 'recompute' beside one that caches."


def _bills(money: Money) -> str:
    worth, serving = money.worth, money.scenario.serving
    if worth.cheapest is None:
        return ""

    def bill(name: str, with_units: bool) -> str:
        cost = worth.costs[name]
        if money.load is None:
            return usd(cost.usd_per_request * 1e6) + (" a million requests" if with_units else "")
        accelerators = _count(serving.fleet_accelerators * money.load.requests_per_s / cost.requests_per_s)
        month = usd(money.usd_per_month(cost))
        unit = "accelerator" if accelerators == "1" else "accelerators"
        return f"{accelerators} {unit} and {month} a month" if with_units else f"{accelerators} and {month}"

    others = {worth.uncached: "with no cache", worth.hbm: "with HBM alone", worth.tiered: f"with '{worth.tiered}'"}
    rivals = {name: how for name, how in others.items() if name and name != worth.cheapest}
    against = [f"{bill(name, False)} {how}" for name, how in rivals.items() if worth.costs[name].requests_per_s]
    failing = [how for name, how in rivals.items() if not worth.costs[name].requests_per_s]
    text = f"With '{worth.cheapest}' this traffic {'takes' if money.load else 'costs'} {bill(worth.cheapest, True)}"
    text += f", against {', and '.join(against)}." if against else "."
    return text + (f" No rate meets the SLO {' or '.join(failing)}." if failing else "")


def _tiers(money: Money) -> Iterator[str]:
    for name, value in money.tier_values().items():
        tier, saving, limit = money.worth.tiers[name], value["saves_usd_per_month"], value["breakeven_usd_per_gb_month"]
        if not tier.cost.requests_per_s:
            continue
        price = f"costs {usd(value['usd_per_month'])} a month" if value["usd_per_month"] else "costs nothing"
        if saving is None:
            yield f"'{name}' {price}, and no rate meets the SLO without it."
        elif tier.cost.beats(tier.without):
            until = f"; it stops paying at {usd(limit)} a GB-month" if limit else ""
            yield f"'{name}' {price} and lowers the bill by {usd(saving)}{until}."
        else:
            effect = (
                f"raises the bill by {usd(-saving)}" if tier.without.beats(tier.cost) else "saves nothing measurable"
            )
            below = f"it would pay below {usd(limit)} a GB-month" if limit else "it would not pay even if it were free"
            yield f"'{name}' {price} and {effect}; {below}."


def size_advice(money: Money) -> dict[str, str]:
    """Return, for each tier, whether less of it, none or more would do."""
    advice = {}
    for name, curve in money.sizes.items():
        tier = money.worth.tiers[name]
        spec = tiers_of(money.scenario, tier.policy)[name]
        each = "" if spec.scope == "cluster" else f" a {spec.scope}"
        knee, cost = f"{SIZE.short(curve.knee_bytes)}{each}", curve.costs[curve.knee_bytes]
        gain = money.usd_per_month(tier.cost) - money.usd_per_month(cost)
        effect = f"would save a further {usd(gain)} a month" if cost.beats(tier.cost) else "would do as well"
        if not curve.knee_bytes:
            advice[name] = f"Do without '{name}': no size that was tried pays."
        elif curve.knee_bytes < spec.capacity_bytes:
            advice[name] = f"A smaller '{name}', of {knee}, {effect}."
        elif curve.knee_bytes > spec.capacity_bytes:
            advice[name] = f"A larger '{name}', of {knee}, {effect if cost.beats(tier.cost) else 'would pay better'}."
        else:
            larger = ", and a larger one saves no more" if max(curve.costs) > curve.knee_bytes else ""
            advice[name] = f"'{name}' is the right size at {knee}: a smaller one costs more{larger}."
    return advice
