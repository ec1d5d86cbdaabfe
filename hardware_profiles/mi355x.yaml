# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: AMD Instinct MI355X 288 GiB
accelerators_per_node: 8
flops:
  bf16: 2500 TFLOP/s
  fp8: 5000 TFLOP/s
  int8: 5000 TFLOP/s
  fp4: 10100 TFLOP/s
  source: "AMD's specification, as third parties quote it; int8: assumption"
hbm:
  capacity: 288 GiB
  bandwidth: 8000 GB/s
  source: "capacity: ROCm's documentation; bandwidth: AMD's specification, as third parties quote it"
interconnect:
  bandwidth: 504 GB/s
  source: "seven Infinity Fabric links of 144 GB/s, assumed to be both ways together: AMD's specification, as third parties quote it"
pcie:
  bandwidth: 64 GB/s
  efficiency: 0.78
  latency: 50 us
  source: "assumption (PCIe 5 x16, as efficient as on the H100)"
host_memory:
  capacity: 3 TB
  bandwidth: 400 GB/s
  usd_per_gb_month: 0.30
  source: "assumption (a typical node; the price is about $11 a GB over three years, December 2026)"
nvme:
  capacity: 30.72 TB
  read_bandwidth: 104 GB/s
  write_bandwidth: 56 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (8 x 3.84 TB PCIe 5 drive; price of December 2026)"
network:
  bandwidth: 400 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 5
  source: "assumption (a rental price of December 2026); set your own"
performance:
  linear_flops_share: 0.7  # prior: the runs do not determine it
  narrow_flops_share: 0.6  # prior: the runs do not determine it
  linear_bandwidth_share: 0.818  # prior: the runs do not determine it
  attention_flops_share: 0.665  # prior: the runs do not determine it
  attention_bandwidth_share: 0.883  # prior: the runs do not determine it
  narrow_attention_bandwidth_share: 0.7  # prior: the runs do not determine it
  narrow_expert_share: 0.244
  wide_expert_share: 0.399  # prior: the runs do not determine it
  fp4_expert_share: 0.348  # prior: the runs do not determine it
  current_expert_gain: 2.1  # prior: the runs do not determine it
  expert_spread: 1.0
  elementwise_passes: 20.0  # prior: the runs do not determine it
  allreduce_bandwidth_share: 0.579
  allreduce_time: 4 us  # prior: the runs do not determine it
  layer_time: 57.3 us
  expert_layer_time: 20 us  # prior: the runs do not determine it
  extra_kernels_time: 21.3 us  # prior: the runs do not determine it
  all_to_all_time: 12.4 us  # prior: the runs do not determine it
  launch_time: 400 us  # prior: the runs do not determine it
  sequence_time: 5.86 us
  request_time: 58.5 ms
  tokenize_time: 2 us  # prior: the runs do not determine it
  compute_error: 0.25
  bandwidth_error: 0.2
  source: "fitted by dev/tools/refit.py to the public runs of docs/accuracy.md; priors and bandwidth_error: assumptions"
checked:
  latent: {error: 0.48, prompt_tokens: 7471}
  experts: {error: 0.26, prompt_tokens: 10000}
  source: "measured by dev/tools/refit.py on runs whose model or fleet the fit did not see"
