"""What a product is given to write its command into."""

from dataclasses import dataclass, field
from typing import Any

from sim.inputs.deploy.flags import canonical
from sim.inputs.deploy.invocation import Invocation
from sim.inputs.spec.catalog import shipped_engine
from sim.inputs.spec.document import Document
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import with_serving_defaults

ENGINE, PREFILL, SERVER = "engine", "prefill", "server"  # the processes of a deployment
DECODE = "decode"  # the role of `ENGINE` beside a prefill pool
_QUANTIZATION = {"fp8": "fp8", "fp4": "modelopt_fp4", "int4": "awq"}


@dataclass
class Remarks:
    """What goes with the commands of a deployment."""

    notes: list[str] = field(default_factory=list)
    # Keys of the scenario that no flag can carry.
    beside: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # that a command names, by their names


@dataclass
class Launch:
    scenario: Scenario  # of one policy, with the settings of this pool
    command: Invocation
    role: str | None  # PREFILL or DECODE, where there are two pools
    remarks: Remarks
    own: Invocation | None = None  # the user's command, which this one is to change
    # The flags to write even at their defaults, since the user has set them.
    stated: frozenset[str] = frozenset()
    server: Invocation | None = None  # a command that starts first
    connectors: list[dict[str, Any]] = field(default_factory=list)  # vLLM's
    options: dict[str, Any] = field(default_factory=dict)  # of TensorRT-LLM's file

    def note(self, text: str) -> None:
        self.remarks.notes.append(text)

    def add_unless(self, default: object, spelled: str, value: object) -> None:
        if value != default or canonical(spelled) in self.stated:
            self.command.add(spelled, value)

    def add_connector(
        self, name: str, extra: dict[str, Any] | None = None, module: str | None = None
    ) -> None:
        keys = {"kv_connector_module_path": module, "kv_connector_extra_config": extra}
        given = {key: value for key, value in keys.items() if value}
        self.connectors.append({"kv_connector": name, "kv_role": "kv_both", **given})

    def defaults(self, **given: Any) -> dict[str, Any]:
        """Return the `serving` that the real engine chooses by itself for this shape and
        accelerator.
        """
        serving, product = self.scenario.serving, self.command.product
        is_shipped = serving.traits.program == product and serving.traits == shipped_engine(
            serving.traits.name
        )
        data = {
            "engine": serving.traits.name if is_shipped else product,
            **serving.shape(),
            **given,
        }
        document = Document(data, "serving", self.scenario.document.folder)
        return with_serving_defaults(document, self.scenario.model, self.scenario.hardware)

    def add_quantization(self) -> None:
        dtype = self.scenario.serving.weight_dtype
        if dtype == self.scenario.model.weight_dtype:
            return
        if (method := _QUANTIZATION.get(dtype)) and self.command.product != "trtllm":
            self.command.add("--quantization", method)
        else:
            self.remarks.beside["serving.weight_dtype"] = dtype
        if self.command.value("quantization") == "fp8":
            self.note(
                "The engine quantizes the weights as it starts, unless the checkpoint has them in "
                "FP8."
            )
        else:
            self.note(f"Weights in {dtype} need a checkpoint that has them; name that one.")

    def kv_dtype(self, names: dict[str, str]) -> str | None:
        """Return the product's name for the type of KV, or None where it is to keep the model's
        own.
        """
        dtype = self.scenario.serving.kv_dtype
        if dtype == (self.scenario.model.kv_dtype or "bf16"):
            return None
        if dtype == "fp16":
            self.note("KV keeps the model's own 16-bit type, which has the same size as fp16.")
        elif dtype not in names:
            self.note(f"KV in {dtype} has no flag.")
        return names.get(dtype)
