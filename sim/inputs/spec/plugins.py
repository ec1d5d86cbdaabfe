"""Plug-ins: routers, eviction rules, restore policies and autoscalers that live outside the
package.

A scenario only names them. Code comes from an installed package's entry point, or from what the
caller passes.
"""

import inspect
import re
import runpy
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from sim.errors import BadKey, InputError, quoted, suggest

ENTRY_POINT_GROUP = "kvworth.plugins"
ROUTER, EVICTION_RULE, RESTORE_POLICY, AUTOSCALER = (
    "router",
    "eviction rule",
    "restore policy",
    "autoscaler",
)
_INTERFACES = "sim.Router, sim.EvictionPolicy, sim.RestorePolicy or sim.Autoscaler"


class Plugin:
    """The base of the interfaces. A scenario calls a plug-in by its class name in snake case."""

    role: ClassVar[str]


PluginSource = type[Plugin] | str | Path
PluginSources = Iterable[PluginSource] | Mapping[str, type[Plugin]]
Plugins = dict[str, type[Plugin]]


def load_plugins(sources: PluginSources) -> Plugins:
    """Return plug-ins by name, from classes, Python files and module names, or from a mapping of
    names to classes.
    """
    if isinstance(sources, Mapping):
        return {name: _checked(plugin, name) for name, plugin in sources.items()}
    plugins: Plugins = {}
    for source in [sources] if isinstance(sources, str | Path | type) else sources:
        for plugin in (
            _defined_in(str(source))
            if isinstance(source, str | Path)
            else [_checked(source, "plugins")]
        ):
            name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", plugin.__name__).lower()
            if plugins.setdefault(name, plugin) is not plugin:
                raise InputError(f"two plug-ins are called '{name}'; rename one of the classes")
    return plugins


def _is_plugin(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Plugin) and hasattr(value, "role")


def _checked(value: Any, where: str) -> type[Plugin]:
    if not _is_plugin(value):
        raise InputError(f"{where}: {quoted(value)} is not a subclass of {_INTERFACES}")
    plugin: type[Plugin] = value
    return plugin


def _defined_in(reference: str) -> list[type[Plugin]]:
    try:
        names = (
            runpy.run_path(reference)
            if reference.endswith(".py")
            else vars(import_module(reference))
        )
    except Exception as error:  # the user's own code may raise anything
        raise InputError(
            f"plug-in {reference}: cannot load it ({type(error).__name__}: {error})"
        ) from error
    found = [
        value
        for name, value in names.items()
        if _is_plugin(value)
        and not name.startswith("_")
        and value.__module__.partition(".")[0] != "sim"
    ]
    if not found:
        raise InputError(f"plug-in {reference}: it defines no subclass of {_INTERFACES}")
    return list(dict.fromkeys(found))


def find_plugin(
    name: str, role: str, built_in: Iterable[str], given: Plugins, *, installed: bool
) -> type[Plugin]:
    """Return the plug-in that a scenario names, or raise `ValueError`.

    With `installed`, entry points count too.
    """
    from importlib.metadata import entry_points

    entries = (
        {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)} if installed else {}
    )
    if name in given:
        plugin = given[name]
    elif name in entries:
        try:
            plugin = _checked(entries[name].load(), entries[name].value)
        except Exception as error:  # an installed package may raise anything
            raise ValueError(
                f"the installed plug-in '{name}' cannot be loaded ({error})"
            ) from error
    else:
        known = [
            *built_in,
            *(other for other, plugin in given.items() if plugin.role == role),
            *entries,
        ]
        own = f" (a {role} of your own needs --plugin FILE)" if installed else ""
        raise ValueError(f"{quoted(name)} is not a choice; {suggest(name, known)}{own}")
    if plugin.role != role:
        raise ValueError(f"'{name}' is a plug-in for another job: {plugin.role}, not {role}")
    if missing := sorted(getattr(plugin, "__abstractmethods__", ())):
        raise ValueError(f"the plug-in '{name}' must define {', '.join(missing)}")
    return plugin


def check_options(name: str, plugin: type[Plugin], options: Mapping[str, Any]) -> None:
    """A plug-in's options are the keyword arguments of its class.

    Raises `BadKey` for one that it does not take.
    """
    parameters = list(inspect.signature(plugin).parameters.values())[plugin.role == EVICTION_RULE :]
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if len(named) == len(parameters):
        for key in options.keys() - named.keys():
            hint = suggest(key, named) if named else "it takes none"
            raise BadKey((key,), f"not an option of '{name}'; {hint}")
    for key, parameter in named.items():
        if parameter.default is parameter.empty and key not in options:
            raise BadKey((key,), f"'{name}' needs this option; add it")
