"""One self-contained HTML report: no script, and nothing to fetch."""

import base64
from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, Template
from markupsafe import Markup

from sim.inputs.spec.hardware import Section
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.report.brief import BILL
from sim.interfaces.report.text import plain, to_yaml
from sim.interfaces.report.view import View

if TYPE_CHECKING:
    from sim.interfaces.report.plots.style import Plot


def _assumptions(scenario: Scenario) -> Iterator[tuple[str, str, str]]:
    def listed(data: dict[str, object]) -> str:
        return ", ".join(f"{key} {value}" for key, value in data.items() if key != "source")

    yield "model", listed(scenario.model.to_dict()), scenario.model.source
    for name, section in scenario.hardware:
        if isinstance(section, Section):
            yield name, listed(section.to_dict()), section.source
    for connector in {
        c.connector.name: c.connector for c in scenario.caches if c.connector and c.tiers
    }.values():
        yield f"connector {connector.name}", listed(connector.to_dict()), connector.source
    tiers = {f"tier {name}": tier for name, tier in scenario.cache.tiers.items()}
    for policy in scenario.policies:
        own = policy.cache.tiers if policy.cache else None
        tiers |= {f"tier {name} of {policy.name}": tier for name, tier in (own or {}).items()}
    for name, tier in tiers.items():
        yield (
            name,
            listed(tier.to_dict()),
            "the scenario; unset keys come from the hardware profile",
        )


def _shown(value: object) -> str:
    """The template's own macros give markup. Everything else is text, and is escaped afterwards."""
    return value if isinstance(value, Markup) else plain(value)


def _template(name: str) -> Template:
    return Environment(
        loader=PackageLoader("sim.interfaces.report", "."), autoescape=True, finalize=_shown
    ).get_template(name)


def fragment(view: View) -> str:
    """Return what the terminal shows, for a notebook."""
    return _template("fragment.html").render(view=view)


def report(view: View, plots: dict[str, "Plot"], scenario: Scenario, command: str) -> str:
    return _template("report.html").render(
        date=date.today().isoformat(),
        bill=BILL,
        view=view,
        subject=f"{scenario.model.name} on {scenario.hardware.name}",
        figures={
            name: (plot.title, base64.b64encode(plot.png).decode()) for name, plot in plots.items()
        },
        assumptions=list(_assumptions(scenario)),
        scenario=to_yaml(scenario.to_dict()),
        command=command,
    )
