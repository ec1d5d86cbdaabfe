"""How the model is served: the engine's settings."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from sim.errors import BadKey
from sim.spec.choice import Choice, choice_schema, one_of
from sim.spec.fields import BigCount, Count, CountOrZero, Devices, Dtype, Efficiency, Spec
from sim.spec.hardware import Hardware
from sim.spec.model import Model

ROUTER_NAMES = ("round_robin", "random", "least_loaded", "prefix_aware")
Routing = Annotated[Choice, one_of(ROUTER_NAMES), choice_schema(ROUTER_NAMES)]


class Serving(Spec):
    replicas: Devices = 1
    tensor_parallel: Devices = 1
    data_parallel_attention: bool = Field(False, description="Each rank keeps whole sequences; KV is not copied.")
    prefill_replicas: CountOrZero = Field(0, description="Of `replicas`, those that only prefill.")
    weight_dtype: Dtype = Field("bf16", description="Default: the model's own.")
    kv_dtype: Dtype = "bf16"
    memory_utilization: Efficiency = 0.9
    kv_capacity_tokens: BigCount | None = Field(None, description="A replica's; replaces the ledger's figure.")
    max_num_seqs: Count = Field(256, description="As in vLLM: 1024 with 70 GiB of HBM or more.")
    max_num_batched_tokens: Count = Field(2048, description="As in vLLM: 8192 with 70 GiB of HBM or more.")
    block_size: Count = 16
    checkpoint_tokens: Count = Field(2048, description="How often the state of recurrent layers is kept.")
    routing: Routing = Field("prefix_aware", validate_default=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.prefill_replicas >= self.replicas:
            raise BadKey("prefill_replicas", f"leaves none of the {self.replicas} replicas to decode; lower it")
        if self.kv_capacity_tokens == 0:
            raise BadKey("kv_capacity_tokens", "must be above zero; remove it to use the ledger's figure")
        return self


def serving_defaults(model: Model, hardware: Hardware | None) -> dict[str, Any]:
    large = hardware is not None and hardware.hbm.capacity_bytes >= 70 * 2**30
    limits = {"max_num_seqs": 1024, "max_num_batched_tokens": 8192} if large else {}
    return {"weight_dtype": model.weight_dtype, **limits}
