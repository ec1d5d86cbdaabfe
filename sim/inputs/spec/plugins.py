"""Load plug-ins: users' own routers, eviction rules, restore policies and autoscalers.

A scenario file can only name a plug-in, and never holds code. The code comes from an installed
package's entry point, or from classes, files and modules that the caller passes in.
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

# The roles that a plug-in can have.
ROUTER = "router"
EVICTION_RULE = "eviction rule"
RESTORE_POLICY = "restore policy"
AUTOSCALER = "autoscaler"

_INTERFACES = "sim.Router, sim.EvictionPolicy, sim.RestorePolicy or sim.Autoscaler"
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


class Plugin:
    """The base class of the plug-in interfaces.

    A scenario refers to a plug-in by its class name in snake case: `MyRouter` is `my_router`.
    """

    role: ClassVar[str]


PluginSource = type[Plugin] | str | Path
PluginSources = Iterable[PluginSource] | Mapping[str, type[Plugin]]
Plugins = dict[str, type[Plugin]]


def load_plugins(sources: PluginSources) -> Plugins:
    """Return the plug-in classes in `sources`, by name.

    `sources` holds classes, paths of Python files and module names, or maps names to classes.
    """
    if isinstance(sources, Mapping):
        return {name: _require_plugin(value, where=name) for name, value in sources.items()}
    if isinstance(sources, str | Path | type):
        sources = [sources]

    plugins: Plugins = {}
    for source in sources:
        for plugin in _plugins_in(source):
            name = _CAMEL_CASE_BOUNDARY.sub("_", plugin.__name__).lower()
            if name in plugins and plugins[name] is not plugin:
                raise InputError(f"two plug-ins are called '{name}'; rename one of the classes")
            plugins[name] = plugin
    return plugins


def _plugins_in(source: PluginSource) -> list[type[Plugin]]:
    if not isinstance(source, str | Path):
        return [_require_plugin(source, where="plugins")]
    plugins = []
    for name, value in _module_globals(str(source)).items():
        if name.startswith("_") or not _is_plugin(value):
            continue
        is_from_kvworth = value.__module__.split(".")[0] == "sim"
        if not is_from_kvworth:
            plugins.append(value)
    if not plugins:
        raise InputError(f"plug-in {source}: it defines no subclass of {_INTERFACES}")
    return plugins


def _module_globals(path_or_module: str) -> dict[str, Any]:
    try:
        if path_or_module.endswith(".py"):
            return runpy.run_path(path_or_module)
        return vars(import_module(path_or_module))
    except Exception as error:  # the user's own code may raise anything
        raise InputError(
            f"plug-in {path_or_module}: cannot load it ({type(error).__name__}: {error})"
        ) from error


def _is_plugin(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Plugin) and hasattr(value, "role")


def _require_plugin(value: Any, where: str) -> type[Plugin]:
    if not _is_plugin(value):
        raise InputError(f"{where}: {quoted(value)} is not a subclass of {_INTERFACES}")
    plugin: type[Plugin] = value
    return plugin


def find_plugin(
    name: str, role: str, built_in_names: Iterable[str], given: Plugins, *, allow_installed: bool
) -> type[Plugin]:
    """Return the plug-in that a scenario names for `role`, or raise `ValueError`.

    The `given` plug-ins come first, and then the entry points of installed packages if allowed.
    """
    from importlib.metadata import entry_points  # imported late, to keep start-up fast

    installed = {}
    if allow_installed:
        installed = {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}

    if name in given:
        plugin = given[name]
    elif name in installed:
        entry = installed[name]
        try:
            plugin = _require_plugin(entry.load(), where=entry.value)
        except Exception as error:  # an installed package may raise anything
            raise ValueError(
                f"the installed plug-in '{name}' cannot be loaded ({error})"
            ) from error
    else:
        given_names = [other for other in given if given[other].role == role]
        hint = suggest(name, [*built_in_names, *given_names, *installed])
        if allow_installed:
            hint += f" (a {role} of your own needs --plugin FILE)"
        raise ValueError(f"{quoted(name)} is not a choice; {hint}")

    _check_can_serve(name, plugin, role)
    return plugin


def _check_can_serve(name: str, plugin: type[Plugin], role: str) -> None:
    if plugin.role != role:
        raise ValueError(f"'{name}' is a plug-in for another job: {plugin.role}, not {role}")
    missing_methods = sorted(getattr(plugin, "__abstractmethods__", ()))
    if missing_methods:
        raise ValueError(f"the plug-in '{name}' must define {', '.join(missing_methods)}")


def check_options(name: str, plugin: type[Plugin], options: Mapping[str, Any]) -> None:
    """Raise `BadKey` unless `options` are valid keyword arguments for the plug-in's class."""
    parameters = list(inspect.signature(plugin).parameters.values())
    if plugin.role == EVICTION_RULE:
        parameters = parameters[1:]  # the simulator passes an eviction rule's first argument

    named_parameters = {}
    takes_any_option = False
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            takes_any_option = True
        else:
            named_parameters[parameter.name] = parameter

    for key in options:
        if key not in named_parameters and not takes_any_option:
            hint = suggest(key, named_parameters) if named_parameters else "it takes none"
            raise BadKey((key,), f"not an option of '{name}'; {hint}")
    for key, parameter in named_parameters.items():
        is_required = parameter.default is parameter.empty
        if is_required and key not in options:
            raise BadKey((key,), f"'{name}' needs this option; add it")
