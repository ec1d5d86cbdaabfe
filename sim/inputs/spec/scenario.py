"""A whole question: model, hardware, traffic and the policies to compare."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, WithJsonSchema, model_validator

from sim.errors import BadKey, InputError, KeyPath, quoted, suggest
from sim.inputs.files.confinement import current_confinement
from sim.inputs.spec import catalog
from sim.inputs.spec.choice import Choice
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.deployed import Deployed, Observed
from sim.inputs.spec.document import Document, or_default
from sim.inputs.spec.fields import BigCount, Seconds, Share, Spec, bare_word, ranged
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.model import Model
from sim.inputs.spec.plugins import (
    AUTOSCALER,
    EVICTION_RULE,
    RESTORE_POLICY,
    ROUTER,
    Plugins,
    PluginSources,
    check_options,
    find_plugin,
    load_plugins,
)
from sim.inputs.spec.policy import POLICY_KINDS, Policy
from sim.inputs.spec.profile import resolve_profile
from sim.inputs.spec.routers import ROUTER_OPTIONS
from sim.inputs.spec.scaling import AUTOSCALER_NAMES
from sim.inputs.spec.serving import (
    DEFAULT_ROUTING,
    ROUTER_NAMES,
    Serving,
    check_split,
    with_serving_defaults,
)
from sim.inputs.spec.tier import EVICTION_NAMES, Cache, with_tier_defaults
from sim.inputs.spec.workload import Mix, WorkloadSpec, has_phases, parts_of
from sim.units import parse_number

FORMAT_VERSION = 1
AUTO = "auto"
_BUILT_IN = {
    ROUTER: ROUTER_NAMES,
    EVICTION_RULE: EVICTION_NAMES,
    RESTORE_POLICY: POLICY_KINDS,
    AUTOSCALER: AUTOSCALER_NAMES,
}
_LOAD_KEYS = ("workload.rate", "workload.concurrency", "workload.users")
_PATH_KEYS = {
    "model",
    "model.base",
    "hardware",
    "hardware.base",
    "workload.path",
    "workload.tokenizer",
    "workload.profile.path",
    "serving.engine",
    "serving.engine.base",
    "cache.connector",
}


def _read_warmup(value: Any) -> float | str:
    if bare_word(value) == AUTO:
        return AUTO
    try:
        share = parse_number(value)
    except ValueError:
        raise ValueError(f"expected auto or a share such as 0.1, found {quoted(value)}") from None
    if not 0 <= share <= 0.999:
        raise ValueError(f"must be from 0 up to, but not, 1, found {quoted(value)}")
    return share


Warmup = Annotated[
    float | str, BeforeValidator(_read_warmup), WithJsonSchema({"type": ["number", "string"]})
]


class Slo(Spec):
    """The service-level objective: the latencies that a request must meet.

    Capacity is the highest rate that meets it.
    """

    ttft_s: Seconds = Field(2, alias="ttft", description="The longest time to the first token.")
    tpot_s: Seconds = Field(
        0.05, alias="tpot", description="The longest mean time for each later token."
    )
    attainment: Share = Field(
        0.9,
        description="The share of requests that must meet both, for a rate to count as sustained.",
    )
    confidence: Annotated[float, ranged(0.5, 0.999)] = Field(
        0.9,
        description="The share of real machines on which the recommended fleet should meet the "
        "SLO. With 0.5 it is sized for the typical machine, and has no margin.",
    )


class Scenario(Spec):
    """One question: a model on a fleet, its traffic, and the policies to compare."""

    version: Literal[1] = Field(1, description="The format of this file.")
    model: Model = Field(
        description="What is served: a catalog name, a path, or changes to a `base`."
    )
    hardware: Hardware = Field(
        description="The accelerator and its node: a catalog name, a path, or changes to a `base`."
    )
    serving: Serving = Field(description="The fleet and the engine's settings.")
    cache: Cache = Field(description="Where KV is kept once HBM is full, and what moves it.")
    workload: WorkloadSpec = Field(
        description="The traffic. Its `kind` decides which keys it takes."
    )
    policies: tuple[Policy, ...] = Field(
        ("recompute", "hbm", "load", "adaptive"),
        validate_default=True,
        min_length=1,
        description="The set-ups to compare. Each gets the same requests.",
    )
    slo: Slo = Field(
        default_factory=lambda: Slo.model_validate({}),
        description="The latencies that count as good enough.",
    )
    objective: Literal["ttft", "throughput", "cost"] = Field(
        "ttft",
        description=(
            "What ranks the policies at the scenario's own load. A batch defaults to `throughput`."
        ),
    )
    warmup: Warmup = Field(
        AUTO,
        description="`auto` measures once the caches and the sessions have settled. A share leaves "
        "out that many of the first requests, and 0 counts the whole run, as a benchmark does. A "
        "batch, stages or rounds have 0.",
    )
    seed: BigCount = Field(
        0, description="It fixes every random draw, so that a run can be repeated."
    )
    unread: tuple[str, ...] | None = Field(
        None,
        description=(
            "What `import` could not work out. It is shown beside every verdict until you remove "
            "it."
        ),
    )
    observed: Observed | None = Field(
        None, description="The figures that `import` found in the metrics."
    )
    deployed: Deployed | None = Field(None, description="The commands that `import` found.")
    sweep: dict[str, Any] | None = Field(
        None, description="What `sweep` varies: paths, and values or ranges."
    )

    _document: Document = PrivateAttr()
    _plugins: Plugins = PrivateAttr(default_factory=dict)

    @property
    def document(self) -> Document:
        """Internal: what the user wrote, for errors that name its lines."""
        return self._document

    @property
    def plugins(self) -> Plugins:
        """Internal: the plug-ins that this scenario uses, by name."""
        used = {choice.kind for _, _, choice in _choices(self)}
        return {name: plugin for name, plugin in self._plugins.items() if name in used}

    @property
    def names_router(self) -> bool:
        """Internal: whether the user chose the router. The default leaves it to the decision."""
        return self.serving.routing != DEFAULT_ROUTING

    @property
    def caches(self) -> list[Cache]:
        """Internal: the scenario's cache, and then that of each policy."""
        return [self.cache, *map(self.cache_of, self.policies)]

    @property
    def tier_names(self) -> list[str]:
        """Internal: the tiers of the scenario and of its policies."""
        return list(dict.fromkeys(name for cache in self.caches for name in cache.tiers))

    def policy_named(self, name: str) -> Policy:
        """Internal: the policy of this name, which must be one of the scenario's."""
        return next(policy for policy in self.policies if policy.name == name)

    def cache_of(self, policy: Policy) -> Cache:
        """Internal: the cache that a policy is given, which is its own where it brings one."""
        return policy.cache.over(self.cache) if policy.cache else self.cache

    def only(self, policy: Policy) -> "Scenario":
        """Internal: this scenario reduced to one policy and to the tiers that it uses."""
        cache = self.cache_of(policy).as_placed()
        return self.tuned(
            policies=(policy.model_copy(update={"name": policy.kind, "cache": None}),),
            cache=cache
            if policy.loads and cache.tiers
            else cache.model_copy(update={"tiers": {}, "connector": None}),
            sweep=None,
            unread=None,
            observed=None,
            deployed=None,
        )

    def with_overrides(self, overrides: Mapping[str, Any]) -> "Scenario":
        """This scenario as if its file said `overrides`. Defaults follow the changed values."""
        return _with_plugins(_resolve(overridden(self._document, overrides)), self._plugins)

    def tuned(self, **changes: Any) -> "Scenario":
        """Internal: a copy with whole sections replaced by specs that are valid already."""
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [policy.name for policy in self.policies]
        for i, name in enumerate(names):
            if name in names[:i]:
                raise BadKey(
                    ("policies", i),
                    f"two policies are named {quoted(name)}; give each its own name",
                )
        for i, policy in enumerate(self.policies):
            if policy.peer_memory == "host" and all(
                tier.medium != "dram" for tier in self.cache_of(policy).tiers.values()
            ):
                raise BadKey(
                    ("policies", i, "peer_memory"),
                    "the replicas have no host tier to share; add a dram tier",
                )
        check_split(self.model, self.serving)
        if self.warmup == AUTO and has_phases(self.workload):
            raise BadKey(
                "warmup",
                "a benchmark's stages or rounds count as they are; remove it, or give a share",
            )
        return self


@contextmanager
def located(scenario: Scenario) -> Iterator[None]:
    """Give a fault at a key the file and line of that key."""
    try:
        yield
    except BadKey as error:
        raise scenario.document.error(error.path, str(error)) from None


def load_scenario(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    *,
    plugins: PluginSources = (),
) -> Scenario:
    """A scenario from a YAML file, the name of a shipped one, or a mapping.

    `overrides` maps dotted paths such as `workload.rate` to values. `plugins` are classes, Python
    files or module names that hold the routers, eviction rules and restore policies which the
    scenario may then name.
    """
    return _with_plugins(read_scenario(source, overrides), load_plugins(plugins))


def scenario_in(document: Document) -> Scenario:
    """Read a scenario that is part of another file."""
    prefix = document.prefix
    places = {
        key[len(prefix) :]: place
        for key, place in document.places.items()
        if key[: len(prefix)] == prefix
    }
    return _with_plugins(
        _resolve(Document(document.data, document.name, document.folder, places)), {}
    )


def read_scenario(
    source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Read a scenario without looking for the plug-ins that it names, as a stored result needs
    it.
    """
    if isinstance(source, Mapping):
        document = Document(dict(source), "scenario", Path.cwd())
    else:
        document = Document.read(find_scenario(Path(source)))
    return _resolve(overridden(document, overrides or {}))


def _choices(scenario: Scenario) -> Iterator[tuple[KeyPath, str, Choice]]:
    """Yield every place where a plug-in may be named: its key, its role, and what stands there."""
    yield ("serving", "routing"), ROUTER, scenario.serving.routing
    if scaling := scenario.serving.autoscaling:
        yield ("serving", "autoscaling", "rule"), AUTOSCALER, scaling.rule
    caches: dict[KeyPath, Any] = {("cache",): scenario.cache}
    for i, policy in enumerate(scenario.policies):
        yield ("policies", i), RESTORE_POLICY, Choice(policy.kind, policy.options or {})
        if policy.cache:
            caches["policies", i, "cache"] = policy.cache
    for at, cache in caches.items():
        holders = {at: cache} | {
            (*at, "tiers", name): tier for name, tier in (cache.tiers or {}).items()
        }
        yield from (
            ((*key, "eviction"), EVICTION_RULE, h.eviction)
            for key, h in holders.items()
            if h.eviction
        )


def _with_plugins(scenario: Scenario, given: Plugins) -> Scenario:
    scenario._plugins = dict(given)
    for at, role, (name, options) in _choices(scenario):
        options_at = (*at, "options") if role == RESTORE_POLICY else at
        if name in _BUILT_IN[role] and (name not in given or given[name].role != role):
            if role == ROUTER and name in ROUTER_OPTIONS:
                scenario.document.part(at, options).validate(ROUTER_OPTIONS[name], options)
            elif options:
                raise scenario.document.error(
                    (*options_at, *list(options)[:1]), f"'{name}' takes no options"
                )
            continue
        try:
            scenario._plugins[name] = find_plugin(
                name, role, _BUILT_IN[role], given, installed=not current_confinement()
            )
            check_options(name, scenario._plugins[name], options)
        except BadKey as error:
            raise scenario.document.error((*options_at, *error.path), str(error)) from None
        except ValueError as error:
            raise scenario.document.error(at, str(error)) from None
    return scenario


def find_scenario(path: Path) -> Path:
    if catalog.existing_path(str(path), Path()):
        return path.expanduser()
    shipped = catalog.names(catalog.SCENARIOS)
    name = path.name.removesuffix(".yaml")
    if name in shipped and str(path.parent) in (".", catalog.SCENARIOS):
        return catalog.shelf(catalog.SCENARIOS) / f"{name}.yaml"
    raise InputError(f"{path}: no such file, nor a shipped scenario; {suggest(name, shipped)}")


def overridden(document: Document, overrides: Mapping[str, Any]) -> Document:
    """A rate, a concurrency or users replace each other.

    A path may start from the working folder.
    """
    implied: dict[str, Any] = {}
    if any(overrides.get(key) is not None for key in _LOAD_KEYS):
        implied = dict.fromkeys(_LOAD_KEYS)
    if overrides.get("workload.stages"):
        implied |= {
            f"workload.{key}": None
            for key in ("rate", "users", "concurrency", "requests", "conversations", "tasks")
        }
    changes = {**implied, **overrides}
    for key in _PATH_KEYS & changes.keys():
        name = str(changes[key])
        nearby = (
            catalog.existing_path(name, Path.cwd()) if Path(name).suffix or "/" in name else None
        )
        if nearby and not catalog.existing_path(name, document.folder):
            changes[key] = str(nearby)
    return document.overridden(changes)


def _resolve(document: Document) -> Scenario:
    data = {key: value for key, value in document.data.items() if value is not None}
    if str(version := data.pop("version", FORMAT_VERSION)).removesuffix(".0") != str(
        FORMAT_VERSION
    ):
        problem = (
            f"this program reads format {FORMAT_VERSION}, not {quoted(version)}; upgrade kvworth"
        )
        raise document.error(("version",), problem)
    for key in data:
        if key not in Scenario.model_fields:
            raise document.error((key,), f"unknown key; {suggest(key, Scenario.model_fields)}")
    for key in ("model", "hardware", "workload"):
        if key not in data:
            raise document.error((key,), "this key is required; `kvworth init` writes an example")
    model = data["model"] = catalog.resolve_model(document.child("model"))
    hardware = data["hardware"] = catalog.resolve_hardware(document.child("hardware"))
    given = data.get("serving", {})
    if isinstance(given, dict):
        given = with_serving_defaults(document.part(("serving",), given), model, hardware)
    serving = data["serving"] = document.child("serving").validate(Serving, given)
    cache = data.get("cache", {})
    if isinstance(cache, dict):
        cache = cache | {"connector": or_default(cache.get("connector"), serving.traits.connector)}
    data["cache"] = _cache(document.part(("cache",), cache), hardware, serving, None)
    if isinstance(data.get("policies"), list | tuple):
        connector = data["cache"]["connector"] if isinstance(cache, dict) else None
        data["policies"] = list(data["policies"])
        for i, policy in enumerate(data["policies"]):
            if isinstance(policy, dict) and "cache" in policy:
                own = document.part(("policies", i, "cache"), policy["cache"])
                data["policies"][i] = policy | {"cache": _cache(own, hardware, serving, connector)}
    if isinstance(data.get("workload"), dict):
        data["workload"] = _with_full_paths(data["workload"], document.folder)
        if profile := data["workload"].get("profile"):
            data["workload"]["profile"] = resolve_profile(
                document.part(("workload", "profile"), profile)
            )
        if str(data["workload"].get("kind")).lower() == "batch":
            data = {"warmup": 0, "objective": "throughput"} | data
        elif data["workload"].get("stages") or data["workload"].get("lockstep") is True:
            data = {"warmup": 0} | data
    scenario = document.validate(Scenario, data)
    scenario._document = document
    _check_confinement(scenario)
    return scenario


def _check_confinement(scenario: Scenario) -> None:
    """A workload's files are opened only when it runs, and by then the name has become a path."""
    if (confinement := current_confinement()) is None:
        return
    for position, part in enumerate(parts_of(scenario.workload)):
        at = (
            ("workload", "parts", position) if isinstance(scenario.workload, Mix) else ("workload",)
        )
        for key in ("path", "tokenizer"):
            if (path := getattr(part, key, None)) is not None and not confinement.allows(path):
                problem = (
                    "names no file that the explorer was given; upload it, or name it in the "
                    "scenario for `serve`"
                )
                raise scenario.document.error((*at, key), problem)


def _cache(
    document: Document, hardware: Hardware, serving: Serving, connector: ConnectorSpec | None
) -> Any:
    """Fill in a cache's connector and its tiers' defaults. `connector` serves if it names none."""
    cache = document.data
    if not isinstance(cache, dict):
        return cache
    if cache.get("connector") is not None:
        connector = catalog.resolve_connector(document.child("connector"))
        cache = cache | {"connector": connector}
    tiers = (cache["tiers"] or {}) if "tiers" in cache else None
    if not isinstance(tiers, dict):
        return cache
    ranks = min(serving.accelerators, serving.entry.accelerators)
    sizes = {
        "replica": ranks,
        "node": max(ranks, hardware.accelerators_per_node),
        "cluster": serving.fleet_accelerators,
    }
    tiers = {
        name: catalog.with_store(document.part(("tiers", name), tier))
        for name, tier in tiers.items()
    }
    try:
        filled = {
            name: with_tier_defaults(name, tier or {}, hardware, sizes, connector)
            if isinstance(tier, dict | None)
            else tier
            for name, tier in tiers.items()
        }
    except BadKey as error:
        raise document.error(error.path, str(error)) from None
    return cache | {"tiers": filled}


def _with_full_paths(workload: Any, folder: Path) -> Any:
    """Paths are relative to the scenario file; the resolved scenario must work from anywhere."""
    if not isinstance(workload, dict):
        return workload
    workload = dict(workload)
    if isinstance(workload.get("parts"), list):
        workload["parts"] = [_with_full_paths(part, folder) for part in workload["parts"]]
    for key in ("path", "tokenizer"):
        if isinstance(workload.get(key), str | Path):
            found = catalog.existing_path(str(workload[key]), folder)
            if found or key == "path":
                workload[key] = str(found.resolve() if found else folder / workload[key])
    return workload
