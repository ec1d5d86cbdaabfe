# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: NVIDIA GeForce RTX 5090 32 GB
accelerators_per_node: 1
flops:
  bf16: 209.5 TFLOP/s
  fp8: 419 TFLOP/s
  fp4: 1676 TFLOP/s
  source: "NVIDIA's RTX Blackwell architecture paper, as third parties quote it; with 32-bit accumulation"
hbm:
  capacity: 32 GiB
  bandwidth: 1792 GB/s
  source: "NVIDIA's RTX Blackwell architecture paper, as third parties quote it"
pcie:
  bandwidth: 64 GB/s
  efficiency: 0.78
  latency: 50 us
  source: "assumption (PCIe 5 x16, as efficient as on the H100)"
host_memory:
  capacity: 128 GB
  bandwidth: 80 GB/s
  usd_per_gb_month: 0.30
  source: "assumption (a typical node; the price is about $11 a GB over three years, December 2026)"
nvme:
  capacity: 3.84 TB
  read_bandwidth: 13 GB/s
  write_bandwidth: 7 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (1 x 3.84 TB PCIe 5 drive; price of December 2026)"
network:
  bandwidth: 10 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 0.7
  source: "assumption (a rental price of December 2026); set your own"
performance:
  linear_flops_share: 0.794
  narrow_flops_share: 0.6
  linear_bandwidth_share: 0.885
  attention_flops_share: 0.603
  attention_bandwidth_share: 0.858
  narrow_attention_bandwidth_share: 0.7
  narrow_expert_share: 0.456
  wide_expert_share: 0.399
  fp4_expert_share: 0.34
  current_expert_gain: 2.1
  expert_spread: 0.805
  elementwise_passes: 20.1
  allreduce_bandwidth_share: 0.596
  allreduce_time: 4 us
  layer_time: 50 us
  expert_layer_time: 20 us
  extra_kernels_time: 22 us
  all_to_all_time: 12.4 us
  launch_time: 400 us
  sequence_time: 12.8 us
  request_time: 15.9 ms
  tokenize_time: 2 us
  compute_error: 0.25
  bandwidth_error: 0.25
  source: "unchecked: halfway between rtx-4090 and the median of the fitted profiles; the errors are assumptions"
