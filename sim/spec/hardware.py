"""An accelerator and the node around it. FLOP/s are dense and link rates are one direction.

A section that a profile leaves out takes the defaults here, which are assumptions and say so.
"""

from pydantic import Field

from sim.spec.fields import (
    Amount,
    Bandwidth,
    BandwidthLimit,
    Bytes,
    Capacity,
    Count,
    Devices,
    Efficiency,
    Factor,
    Flops,
    Seconds,
    Share,
    Spec,
)


class Section(Spec):
    source: str = Field("assumption", description="Where this section's figures come from.")


class Compute(Section):
    """Peak dense FLOP/s. Weights of a type that is not listed are multiplied at the 16-bit rate."""

    bf16: Flops
    fp8: Flops | None = None
    int8: Flops | None = None
    fp4: Flops | None = None


class Hbm(Section):
    capacity_bytes: Bytes = Field(alias="capacity")
    bytes_per_s: Bandwidth = Field(alias="bandwidth")


class Interconnect(Section):
    """NVLink or ICI. Without it, accelerators talk over PCIe."""

    bytes_per_s: Bandwidth = Field(alias="bandwidth", description="Out of one accelerator.")
    domain: Devices | None = Field(None, description="Accelerators that it joins; default: one node.")
    reduces_in_switch: bool = Field(False, description="The switch sums an all-reduce (NVLink SHARP).")


class Pcie(Section):
    """The link between one accelerator and its host."""

    bytes_per_s: Bandwidth = Field(64e9, alias="bandwidth", description="Peak.")
    efficiency: Efficiency = Field(0.78, description="Share of the peak that large copies achieve.")
    latency_s: Seconds = Field(50e-6, alias="latency")
    accelerators_per_switch: Devices = Field(1, description="They share one uplink of the same rate.")
    accelerators_per_root: Devices = Field(4, description="They share `root_bandwidth`.")
    root_bytes_per_s: BandwidthLimit = Field(float("inf"), alias="root_bandwidth")

    @property
    def achieved_bytes_per_s(self) -> float:
        return self.bytes_per_s * self.efficiency


class HostMemory(Section):
    capacity_bytes: Bytes = Field(1e12, alias="capacity", description="Of one node.")
    bytes_per_s: Bandwidth = Field(400e9, alias="bandwidth", description="Of one node, both ways together.")
    usd_per_gb_month: Amount = 0.30


class Nvme(Section):
    """All the drives of one node together."""

    capacity_bytes: Bytes = Field(15e12, alias="capacity")
    read_bytes_per_s: Bandwidth = Field(28e9, alias="read_bandwidth")
    write_bytes_per_s: Bandwidth = Field(16e9, alias="write_bandwidth")
    latency_s: Seconds = Field(200e-6, alias="latency")
    endurance_dwpd: Factor = Field(1, description="Drive writes a day that it bears for five years.")
    usd_per_gb_month: Amount = 0.01


class Network(Section):
    bytes_per_s: Bandwidth = Field(12.5e9, alias="bandwidth", description="For each accelerator.")
    latency_s: Seconds = Field(100e-6, alias="latency")


class Remote(Section):
    """A storage service across the network."""

    capacity_bytes: Capacity = Field(float("inf"), alias="capacity")
    read_bytes_per_s: Bandwidth = Field(25e9, alias="read_bandwidth")
    latency_s: Seconds = Field(2e-3, alias="latency")
    usd_per_gb_month: Amount = 0.05


class Price(Section):
    usd_per_hour: Amount = Field(2.5, description="Of one accelerator, without cache tiers.")


class Performance(Section):
    """The constants of the step-time model (docs/model.md), which `calibrate` fits."""

    linear_flops_share: Efficiency
    narrow_flops_share: Efficiency
    linear_bandwidth_share: Efficiency
    attention_flops_share: Efficiency
    attention_bandwidth_share: Efficiency
    narrow_attention_bandwidth_share: Efficiency
    narrow_expert_share: Efficiency
    wide_expert_share: Efficiency | None = Field(None, description="Of 16-bit experts. Default: 1.")
    fp4_expert_share: Efficiency | None = Field(None, description="Default: `narrow_expert_share`.")
    current_expert_gain: Factor | None = Field(
        None,
        description="How much faster quantized experts run with the kernels of 2026, which `serving.engine` brings.",
    )
    expert_spread: Efficiency
    elementwise_passes: Amount
    allreduce_bandwidth_share: Efficiency
    allreduce_s: Seconds = Field(alias="allreduce_time")
    layer_s: Seconds = Field(alias="layer_time")
    expert_layer_s: Seconds = Field(alias="expert_layer_time")
    extra_kernels_s: Seconds | None = Field(
        None, alias="extra_kernels_time", description="Of each latent or recurrent layer. Default: 0."
    )
    all_to_all_s: Seconds | None = Field(None, alias="all_to_all_time", description="Default: `allreduce_time`.")
    launch_s: Seconds = Field(alias="launch_time")
    sequence_s: Seconds = Field(alias="sequence_time")
    request_s: Seconds = Field(alias="request_time")
    tokenize_s: Seconds = Field(alias="tokenize_time")
    compute_error: Share = Field(description="How far step times may be off.")
    bandwidth_error: Share = Field(description="How far transfer rates may be off.")


class Measured(Spec):
    error: Amount = Field(description="Four in five runs were predicted within it, by a fit that had not seen them.")
    prompt_tokens: Count = Field(description="The longest prompt in those runs.")


class Checked(Section):
    """The error of step times for each kind of model. A kind that is left out is unchecked."""

    dense: Measured | None = None
    experts: Measured | None = None
    latent: Measured | None = None
    recurrent: Measured | None = None
    sparse: Measured | None = None


class Hardware(Spec):
    name: str = "custom"
    description: str = ""
    accelerators_per_node: Devices = 8
    flops: Compute
    hbm: Hbm
    interconnect: Interconnect | None = None
    pcie: Pcie = Field(default_factory=lambda: Pcie.model_validate({}))
    host_memory: HostMemory = Field(default_factory=lambda: HostMemory.model_validate({}))
    nvme: Nvme = Field(default_factory=lambda: Nvme.model_validate({}))
    network: Network = Field(default_factory=lambda: Network.model_validate({}))
    remote: Remote = Field(default_factory=lambda: Remote.model_validate({}))
    price: Price = Field(default_factory=lambda: Price.model_validate({}))
    performance: Performance
    checked: Checked | None = Field(None, description="Default: `performance.compute_error` holds for every model.")

    @property
    def unchecked(self) -> bool:
        """Whether its step-time constants are another profile's."""
        return self.performance.source.startswith("unchecked")

    @property
    def domain(self) -> int:
        """How many accelerators reach each other without the network."""
        return (self.interconnect and self.interconnect.domain) or self.accelerators_per_node
