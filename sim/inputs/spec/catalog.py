"""Find and load models, hardware profiles, engines and connectors.

The catalog is the set of YAML files that ship with kvworth. A user refers to a spec by its name in
the catalog, by the path of a file, or with a mapping of keys (see `bases.py`).

Each `load_*` function takes such a reference. Each `resolve_*` function takes a `Document` that
holds one, so that errors name its file and line; `depth` counts the bases followed so far.
"""

from functools import cache
from pathlib import Path
from typing import Any

from sim.errors import quoted, suggest
from sim.inputs.files.confinement import current_confinement
from sim.inputs.spec.bases import merge_with_base
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.document import Document
from sim.inputs.spec.engine import EngineSpec
from sim.inputs.spec.fields import canonical_word
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.huggingface.config import read_config
from sim.inputs.spec.huggingface.hub import download_config, is_hub_name
from sim.inputs.spec.model import Model

# The kinds of entry in the catalog. Each value is the folder that holds that kind.
HARDWARE = "hardware_profiles"
INSTANCES = f"{HARDWARE}/instances"  # cloud instances, which are priced by the node
STORES = f"{HARDWARE}/stores"  # storage products that a cache tier can be based on
SCENARIOS = "scenarios"
MODELS = "catalog/models"
ENGINES = "catalog/engines"
CONNECTORS = "catalog/connectors"
PROFILES = "catalog/load_profiles"
TERMS = "catalog/provider_terms"
VALIDATION = "catalog/studies"  # the measurements that the simulator is checked against

# A hardware profile without step-time constants inherits them from this profile.
DEFAULT_PERFORMANCE = "h100-sxm"
# The relative error of inherited constants. It is an assumption: nothing was measured with them.
INHERITED_ERROR = 0.25

Reference = str | Path | dict[str, Any]


def shipped_folder(kind: str) -> Path:
    """Return the folder that holds the catalog's entries of one kind."""
    package = Path(__file__).resolve().parents[2]
    wheel_data = package / "data"
    if wheel_data.is_dir():
        return wheel_data / kind
    return package.parent / kind  # in a checkout, the catalog is beside the package


def names(kind: str) -> list[str]:
    return sorted(path.stem for path in shipped_folder(kind).glob("*.yaml"))


def hardware_names() -> list[str]:
    return [*names(HARDWARE), *names(INSTANCES)]


def locate(kind: str, reference: str, folder: Path) -> Path | None:
    """Return the file for a catalog name or for a path relative to `folder`, if there is one."""
    name = reference.strip().lower()
    if kind == HARDWARE and name in names(INSTANCES):
        kind = INSTANCES
    if name in names(kind):
        return shipped_folder(kind) / f"{name}.yaml"
    return existing_path(reference, folder)


def existing_path(reference: str, folder: Path) -> Path | None:
    """Return the path that `reference` names, relative to `folder`, if it exists and is allowed.

    Every file name in a scenario passes through here, so this function enforces the `Confinement`,
    which lists the files that a scenario from a browser may name. While the confinement is
    `trusted`, any file is allowed, and this function adds it to that list.
    """
    confinement = current_confinement()
    if confinement and not confinement.trusted:
        return confinement.files.get(reference)
    path = _find_on_disk(reference, folder)
    if confinement and path:
        confinement.files[reference] = path.resolve()
    return path


def _find_on_disk(reference: str, folder: Path) -> Path | None:
    if not reference:
        return None
    with_forward_slashes = reference.replace("\\", "/")  # for a scenario written on Windows
    try:
        for spelling in (reference, with_forward_slashes):
            path = folder / Path(spelling).expanduser()
            if path.exists():
                return path
    except (OSError, RuntimeError):  # the text is too long for a path, or has an unknown ~user
        pass
    return None


def load_model(reference: Reference) -> Model:
    """Load a model by catalog name, hub name, mapping, or path (YAML, `config.json` or folder)."""
    return resolve_model(Document(reference, "model", Path()))


def resolve_model(document: Document, depth: int = 0) -> Model:
    if _is_name_or_path(document):
        document = _open_model(document)
    data = merge_with_base(document, depth, resolve_model)
    # Fill in the defaults that follow from other keys. Validation reports a key of the wrong type.
    heads = data.get("attention_heads")
    hidden_size = data.get("hidden_size")
    if type(heads) is int and heads > 0:
        data.setdefault("kv_heads", heads)
        if type(hidden_size) is int:
            data.setdefault("head_dim", hidden_size // heads)
    return document.validate(Model, data)


def _open_model(document: Document) -> Document:
    """Read the model that `document` names: a hub name, a Hugging Face config, or a YAML spec."""
    reference = str(document.data)
    path = locate(MODELS, reference, document.folder)
    if path is None and not current_confinement() and is_hub_name(reference, document.folder):
        config = _read_huggingface_config(download_config(reference))
        config.data["name"] = reference
        return config
    if path is not None and path.is_dir():
        return _read_huggingface_config(path / "config.json")
    if path is not None and path.suffix.lower() == ".json":
        return _read_huggingface_config(path)
    return _open_yaml(document, MODELS)


def _read_huggingface_config(path: Path) -> Document:
    return Document(read_config(path), str(path), path.parent)


def load_hardware(reference: Reference) -> Hardware:
    """Load a hardware profile by catalog name, YAML path or mapping."""
    return resolve_hardware(Document(reference, "hardware", Path()))


def resolve_hardware(document: Document, depth: int = 0) -> Hardware:
    if _is_name_or_path(document):
        document = _open_yaml(document, HARDWARE)
    data = merge_with_base(document, depth, resolve_hardware)
    performance = data.get("performance", DEFAULT_PERFORMANCE)
    names_other_profile = isinstance(performance, str)
    if names_other_profile:
        other_profile = document.part(("performance",), performance)
        data["performance"] = _inherited_performance(other_profile, depth)
    hardware = document.validate(Hardware, data)
    return _priced_per_accelerator(hardware, document, depth)


def _inherited_performance(other_profile: Document, depth: int) -> dict[str, Any]:
    performance = resolve_hardware(other_profile, depth + 1).performance
    return performance.to_dict() | {
        "source": f"unchecked: inherited from {other_profile.data}; the errors are assumptions",
        "compute_error": INHERITED_ERROR,
        "bandwidth_error": INHERITED_ERROR,
    }


def _priced_per_accelerator(hardware: Hardware, document: Document, depth: int) -> Hardware:
    """Replace a cloud instance's price per node by its price per accelerator.

    Only one price is kept, so that a profile based on this one can override either key.
    """
    usd_per_node_hour = hardware.price.usd_per_node_hour
    if usd_per_node_hour is None:
        return hardware
    written_price = document.data.get("price") or {}
    if "usd_per_hour" in written_price:
        raise document.error(
            ("price", "usd_per_hour"), "says what usd_per_node_hour says; remove one of the two"
        )
    price = hardware.price.model_copy(
        update={
            "usd_per_hour": usd_per_node_hour / hardware.accelerators_per_node,
            "whole_nodes": True,
            "usd_per_node_hour": None,
        }
    )
    # A cloud instance is named after its product, so it takes the accelerator's name from its base.
    accelerator = hardware.accelerator
    if accelerator is None and "base" in document.data:
        accelerator = resolve_hardware(document.child("base"), depth + 1).device
    return hardware.model_copy(update={"price": price, "accelerator": accelerator})


def resolve_store(document: Document) -> Any:
    """Return a tier's keys, on top of those of any storage product that the tier names."""
    given = document.data
    if isinstance(given, str):
        given = {"base": given}
    if not isinstance(given, dict) or "base" not in given:
        return given
    store = _open_yaml(document.part(("base",), given["base"]), STORES).data
    changes = {key: value for key, value in given.items() if key != "base"}

    # The user's own price or read rate replaces every key by which the product states one.
    dropped_keys = {"name"}
    if "usd_per_month" in changes:
        dropped_keys.add("usd_per_gb_month")
    if "read_bandwidth" in changes:
        dropped_keys.update(["bandwidth_per_tib", "slowest_read_bandwidth"])
    inherited = {key: value for key, value in store.items() if key not in dropped_keys}
    return inherited | changes


def load_connector(reference: Reference) -> ConnectorSpec:
    """Load a connector by catalog name, YAML path or mapping."""
    return resolve_connector(Document(reference, "connector", Path()))


def resolve_connector(document: Document, depth: int = 0) -> ConnectorSpec:
    if _is_name_or_path(document):
        document = _open_yaml(document, CONNECTORS)
    data = merge_with_base(document, depth, resolve_connector)
    return document.validate(ConnectorSpec, data)


def load_engine(reference: Reference) -> EngineSpec:
    """Load an engine by catalog name, YAML path or mapping."""
    return resolve_engine(Document(reference, "engine", Path()))


@cache
def shipped_engine(name: str) -> EngineSpec | None:
    """Return the catalog's engine of this name, if there is one."""
    for catalog_name in names(ENGINES):
        if canonical_word(catalog_name) == canonical_word(name):
            document = Document.read(shipped_folder(ENGINES) / f"{catalog_name}.yaml")
            document.data["name"] = catalog_name
            return resolve_engine(document)
    return None


def resolve_engine(document: Document, depth: int = 0) -> EngineSpec:
    if _is_name_or_path(document):
        shipped = shipped_engine(str(document.data))
        if shipped:
            return shipped
        document = _open_yaml(document, ENGINES)
    data = merge_with_base(document, depth, resolve_engine)
    engine = document.validate(EngineSpec, data)
    if engine.connector not in names(CONNECTORS):
        hint = suggest(engine.connector, names(CONNECTORS))
        raise document.error(
            ("connector",), f"{quoted(engine.connector)} is not in the catalog; {hint}"
        )
    return engine


def _is_name_or_path(document: Document) -> bool:
    return isinstance(document.data, str | Path)


def _open_yaml(document: Document, kind: str) -> Document:
    """Read the YAML file that `document` refers to by a catalog name or a path."""
    reference = str(document.data)
    path = locate(kind, reference, document.folder)
    if path is None:
        choices = hardware_names() if kind == HARDWARE else names(kind)
        a_file = "a file that the explorer was given" if current_confinement() else "a file"
        problem = f"{quoted(reference)} is neither in the catalog nor {a_file}"
        raise document.error((), f"{problem}; {suggest(reference, choices)}")
    opened = Document.read(path)
    opened.data.setdefault("name", path.stem)
    return opened
