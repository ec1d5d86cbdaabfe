# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: NVIDIA RTX PRO 6000 Blackwell Server Edition 96 GB
accelerators_per_node: 8
flops:
  bf16: 467.8 TFLOP/s
  fp8: 935.6 TFLOP/s
  fp4: 1871.2 TFLOP/s
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator), at the observed 2,430 MHz"
hbm:
  capacity: 102641958912 B
  bandwidth: 1597 GB/s
  source: "capacity: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); bandwidth: NVIDIA's specification, as third parties quote it"
pcie:
  bandwidth: 64 GB/s
  efficiency: 0.78
  latency: 50 us
  source: "assumption (PCIe 5 x16, as efficient as on the H100)"
host_memory:
  capacity: 1 TB
  bandwidth: 400 GB/s
  usd_per_gb_month: 0.30
  source: "assumption (a typical node; the price is about $11 a GB over three years, December 2026)"
nvme:
  capacity: 15.36 TB
  read_bandwidth: 52 GB/s
  write_bandwidth: 28 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (4 x 3.84 TB PCIe 5 drive; price of December 2026)"
network:
  bandwidth: 200 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 1.8
  source: "assumption (a rental price of December 2026); set your own"
performance:
  linear_flops_share: 0.795
  narrow_flops_share: 0.6  # prior: the runs do not determine it
  linear_bandwidth_share: 0.856
  attention_flops_share: 0.677
  attention_bandwidth_share: 0.831
  narrow_attention_bandwidth_share: 0.7  # prior: the runs do not determine it
  narrow_expert_share: 0.5  # prior: the runs do not determine it
  wide_expert_share: 0.646
  expert_spread: 0.931
  elementwise_passes: 22.4
  allreduce_bandwidth_share: 0.201
  allreduce_time: 4 us  # prior: the runs do not determine it
  layer_time: 35.9 us
  expert_layer_time: 12.9 us
  all_to_all_time: 14.5 us
  launch_time: 400 us  # prior: the runs do not determine it
  sequence_time: 22.9 us
  request_time: 8.51 ms
  tokenize_time: 7.61e-07 s
  compute_error: 0.14
  bandwidth_error: 0.2
  source: "fitted by dev/tools/refit.py to the public runs of docs/accuracy.md; priors and bandwidth_error: assumptions"
checked:
  dense: {error: 0.14, prompt_tokens: 65537}
  recurrent: {error: 0.05, prompt_tokens: 130881}
  experts: {error: 0.67, prompt_tokens: 862}
  source: "measured by dev/tools/refit.py on runs whose model or fleet the fit did not see"
