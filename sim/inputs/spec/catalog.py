"""Models, hardware, engines and connectors by catalog name, by path, or as changes to another."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from sim.errors import InputError, missing_extra, quoted, suggest
from sim.inputs.files.confinement import current_confinement
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.document import Document
from sim.inputs.spec.engine import EngineSpec
from sim.inputs.spec.fields import Spec, bare_word
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.huggingface.config import read_config
from sim.inputs.spec.huggingface.quantization import SIDE_FILE
from sim.inputs.spec.model import Model

HARDWARE = "hardware_profiles"
INSTANCES = f"{HARDWARE}/instances"
STORES = f"{HARDWARE}/stores"
SCENARIOS = "scenarios"
MODELS = "catalog/models"
ENGINES = "catalog/engines"
CONNECTORS = "catalog/connectors"
PROFILES = "catalog/load_profiles"
TERMS = "catalog/provider_terms"
VALIDATION = "catalog/studies"
MAX_BASES = 8
DEFAULT_PERFORMANCE = "h100-sxm"
INHERITED_ERROR = 0.25  # an assumption: nothing has been measured on such a profile

Reference = str | Path | dict[str, Any]


def shelf(kind: str) -> Path:
    """The folder of shipped YAML: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package / "data" / kind if (package / "data").is_dir() else package.parent / kind


def names(kind: str) -> list[str]:
    return sorted(path.stem for path in shelf(kind).glob("*.yaml"))


def hardware_names() -> list[str]:
    return [*names(HARDWARE), *names(INSTANCES)]


def locate(kind: str, reference: str, folder: Path) -> Path | None:
    if kind == HARDWARE and reference.strip().lower() in names(INSTANCES):
        kind = INSTANCES
    if reference.strip().lower() in names(kind):
        return shelf(kind) / f"{reference.strip().lower()}.yaml"
    return existing_path(reference, folder)


def existing_path(reference: str, folder: Path) -> Path | None:
    """Every name of a file in a scenario is looked up here, so this is where a confinement
    holds.
    """
    confinement = current_confinement()
    if confinement and not confinement.learning:
        return confinement.files.get(reference)
    path = _on_disk(reference, folder)
    if confinement and path:
        confinement.files[reference] = path.resolve()
    return path


def _on_disk(reference: str, folder: Path) -> Path | None:
    try:
        for spelling in (reference, reference.replace("\\", "/")):
            path = folder / Path(spelling).expanduser()
            if spelling and path.exists():
                return path
    except (OSError, RuntimeError):  # too long for a path, or an unknown ~user
        pass
    return None


def load_model(reference: Reference) -> Model:
    """A model by catalog name, YAML path, `config.json` path or folder, hub name, or mapping."""
    return resolve_model(Document(reference, "model", Path()))


def load_hardware(reference: Reference) -> Hardware:
    """A hardware profile by catalog name, YAML path or mapping."""
    return resolve_hardware(Document(reference, "hardware", Path()))


def resolve_model(document: Document, depth: int = 0) -> Model:
    if isinstance(document.data, str | Path):
        document = _open(document, MODELS, _model_file)
    data = _on_base(document, depth, resolve_model)
    if type(data.get("attention_heads")) is int and data["attention_heads"] > 0:
        data.setdefault("kv_heads", data["attention_heads"])
        if type(data.get("hidden_size")) is int:
            data.setdefault("head_dim", data["hidden_size"] // data["attention_heads"])
    return document.validate(Model, data)


def resolve_hardware(document: Document, depth: int = 0) -> Hardware:
    if isinstance(document.data, str | Path):
        document = _open(document, HARDWARE, lambda reference, folder: None)
    data = _on_base(document, depth, resolve_hardware)
    if isinstance(data.setdefault("performance", DEFAULT_PERFORMANCE), str):
        lender = document.child("performance")
        lender.data = data["performance"]
        data["performance"] = resolve_hardware(lender, depth + 1).performance.to_dict() | {
            "source": f"unchecked: inherited from {lender.data}; the errors are assumptions",
            "compute_error": INHERITED_ERROR,
            "bandwidth_error": INHERITED_ERROR,
        }
    hardware = document.validate(Hardware, data)
    return (
        hardware
        if hardware.price.usd_per_node_hour is None
        else _as_instance(hardware, document, depth)
    )


def _as_instance(hardware: Hardware, document: Document, depth: int) -> Hardware:
    """A node's price becomes that of its accelerators, so that a change of either key takes
    effect.
    """
    price = hardware.price
    if "usd_per_hour" in (document.data.get("price") or ()):
        raise document.error(
            ("price", "usd_per_hour"), "says what usd_per_node_hour says; remove one of the two"
        )
    each_usd = (price.usd_per_node_hour or 0) / hardware.accelerators_per_node
    changes: dict[str, Any] = {
        "usd_per_hour": each_usd,
        "whole_nodes": True,
        "usd_per_node_hour": None,
    }
    device = hardware.accelerator
    if device is None and "base" in document.data:
        device = resolve_hardware(document.child("base"), depth + 1).device
    return hardware.model_copy(
        update={"price": price.model_copy(update=changes), "accelerator": device}
    )


def with_store(document: Document) -> Any:
    """Return a tier's keys on top of those of the store that its `base` names, if it names one."""
    given = {"base": document.data} if isinstance(document.data, str) else document.data
    if not isinstance(given, dict) or "base" not in given:
        return given
    store = _open(
        document.part(("base",), given["base"]), STORES, lambda reference, folder: None
    ).data
    changes = {key: value for key, value in given.items() if key != "base"}
    replaced = {"name"} | ({"usd_per_gb_month"} if "usd_per_month" in changes else set())
    if "read_bandwidth" in changes:
        replaced |= {"bandwidth_per_tib", "slowest_read_bandwidth"}
    return {key: value for key, value in store.items() if key not in replaced} | changes


def load_connector(reference: Reference) -> ConnectorSpec:
    """A connector by catalog name, YAML path or mapping."""
    return resolve_connector(Document(reference, "connector", Path()))


def resolve_connector(document: Document, depth: int = 0) -> ConnectorSpec:
    if isinstance(document.data, str | Path):
        document = _open(document, CONNECTORS, lambda reference, folder: None)
    return document.validate(ConnectorSpec, _on_base(document, depth, resolve_connector))


def load_engine(reference: Reference) -> EngineSpec:
    """An engine by catalog name, YAML path or mapping."""
    return resolve_engine(Document(reference, "engine", Path()))


@cache
def shipped_engine(name: str) -> EngineSpec | None:
    """Return the engine of this name in the catalog, if there is one."""
    for stem in names(ENGINES):
        if bare_word(stem) == bare_word(name):
            document = Document.read(shelf(ENGINES) / f"{stem}.yaml")
            document.data["name"] = stem
            return resolve_engine(document)
    return None


def resolve_engine(document: Document, depth: int = 0) -> EngineSpec:
    if isinstance(document.data, str | Path):
        if shipped := shipped_engine(str(document.data)):
            return shipped
        document = _open(document, ENGINES, lambda reference, folder: None)
    engine = document.validate(EngineSpec, _on_base(document, depth, resolve_engine))
    if engine.connector not in names(CONNECTORS):
        problem = (
            f"{quoted(engine.connector)} is not in the catalog; "
            f"{suggest(engine.connector, names(CONNECTORS))}"
        )
        raise document.error(("connector",), problem)
    return engine


def _open(document: Document, kind: str, elsewhere: Callable[[str, Path], Path | None]) -> Document:
    reference = str(document.data)
    path = locate(kind, reference, document.folder) or elsewhere(reference, document.folder)
    if path is None:
        file = "a file that the explorer was given" if current_confinement() else "a file"
        problem = f"{quoted(reference)} is neither in the catalog nor {file}"
        raise document.error(
            (),
            f"{problem}; "
            f"{suggest(reference, hardware_names() if kind == HARDWARE else names(kind))}",
        )
    if kind == MODELS and (path.is_dir() or path.suffix.lower() == ".json"):
        path = path / "config.json" if path.is_dir() else path
        opened = Document(read_config(path), str(path), path.parent)
        if not existing_path(reference, document.folder):
            opened.data["name"] = reference
        return opened
    opened = Document.read(path)
    opened.data.setdefault("name", path.stem)
    return opened


def _model_file(reference: str, folder: Path) -> Path | None:
    """The `config.json` of a hub name such as Qwen/Qwen3-8B."""
    if current_confinement():
        return None
    is_path = (
        reference.lower().endswith((".json", ".yaml", ".yml"))
        or (folder / reference).parent.is_dir()
    )
    if is_path or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", reference):
        return None
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError
    except ImportError:
        raise missing_extra(
            f"{reference} is not a file, and reading it as a hub name", "hub"
        ) from None
    try:
        path = Path(hf_hub_download(reference, "config.json"))
        with suppress(EntryNotFoundError):
            hf_hub_download(reference, SIDE_FILE)
        return path
    except Exception as error:  # the client raises those of its HTTP library too
        raise InputError(
            f"{reference}: not a file, and the hub did not give its config.json "
            f"({type(error).__name__}); check the name, log in if the model is gated, or pass the "
            "path of a downloaded config.json"
        ) from None


def _on_base(
    document: Document, depth: int, resolve: Callable[[Document, int], Spec]
) -> dict[str, Any]:
    if not isinstance(document.data, dict):
        raise document.error(
            (), f"expected a name, a path or a mapping, found {quoted(document.data)}"
        )
    if depth > MAX_BASES:
        raise document.error((), f"its bases go round in a circle, or more than {MAX_BASES} deep")
    changes = {key: value for key, value in document.data.items() if key != "base"}
    if "base" not in document.data:
        return changes
    base = resolve(document.child("base"), depth + 1).to_dict()
    if _changes_step_constants(changes) and "checked" in base:
        base.pop("checked")  # those errors were measured with other constants
    if changes.keys() - {"name", "description"}:
        base.pop("error", None)
    if changes:
        changes.setdefault("name", f"{base['name']} (changed)")
    return _merged(base, changes)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if nested else value
    changed = [key for key in changes if key != "name"]
    if "source" in base and "source" not in changes and changed:
        merged["source"] = f"{base['source']}; set by the user: {', '.join(changed)}"
    return merged


def _changes_step_constants(changes: dict[str, Any]) -> bool:
    """`step_speed` scales all steps alike, so the measured errors still apply with it."""
    performance = changes.get("performance", {})
    if not isinstance(performance, dict):
        return True
    return "flops" in changes or bool(performance.keys() - {"step_speed"})
