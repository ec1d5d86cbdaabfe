"""The JSON Schema of a scenario as users write it, short forms and defaults included."""

import math
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from sim.inputs.spec.scenario import Scenario

_SHORT_FORMS = {
    "Counts": ["number", "string"],
    "Durations": ["number", "string"],
    "Policy": ["string"],
}
_BASE = "The name or path of one to start from; the other keys change it."
# The loader fills these in from the base, the profile or another key.
_FILLED_IN = (
    "Tier",
    "Profile",
    "Policy",
    "WriteBuffer",
    "Hardware",
    "Model",
    "Performance",
    "Compute",
    "Hbm",
    "Interconnect",
    "Latent",
    "Experts",
    "Measured",
    "Recurrent",
)


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, default: Any) -> Any:
        return (
            "unlimited"
            if isinstance(default, float) and math.isinf(default)
            else super().encode_default(default)
        )


def scenario_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema(schema_generator=_Generator)
    definitions = schema["$defs"]
    for name in _FILLED_IN:
        definitions[name].pop("required", None)
    for name, types in _SHORT_FORMS.items():
        definitions[name]["type"] = ["object", *types]
    for name in ("Model", "Hardware", "Performance", "EngineSpec", "ConnectorSpec"):
        definitions[name]["type"] = ["object", "string"]
    for name in ("Model", "Hardware", "EngineSpec", "ConnectorSpec"):
        definitions[name]["properties"]["base"] = {"$ref": f"#/$defs/{name}", "description": _BASE}
    for name in ("Tier", "Profile"):
        definitions[name]["type"] = ["object", "string", "null"]
        definitions[name]["properties"]["base"] = {"type": "string", "description": _BASE}
    return {
        "$schema": _Generator.schema_dialect,
        **schema,
        "required": ["model", "hardware", "workload"],
    }
