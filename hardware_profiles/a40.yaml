# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: NVIDIA A40 48 GB, no NVLink
accelerators_per_node: 8
flops:
  bf16: 149.7 TFLOP/s
  int8: 299.3 TFLOP/s
  source: "NVIDIA's figures as quoted by hmc-tech.com"
hbm:
  capacity: 46068 MiB
  bandwidth: 696 GB/s
  source: "bandwidth: NVIDIA's figure as resellers quote it; that 45 of the 48 GiB are visible with ECC, as on the L40S, is an assumption"
pcie:
  bandwidth: 32 GB/s
  efficiency: 0.8
  latency: 50 us
  source: "peak: PCIe 4 x16; 24 to 27 GB/s achieved on an RTX 4090: NVIDIA/nvbandwidth issue 15; latency and unshared switches: assumptions"
host_memory:
  capacity: 1 TB
  bandwidth: 280 GB/s
  usd_per_gb_month: 0.30
  source: "assumption (a typical node; the price is about $11 a GB over three years, December 2026)"
nvme:
  capacity: 7.68 TB
  read_bandwidth: 14 GB/s
  write_bandwidth: 8 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (2 x 3.84 TB PCIe 4 drive; price of December 2026)"
network:
  bandwidth: 50 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 0.5
  source: "assumption (a rental price of December 2026); set your own"
performance:
  linear_flops_share: 0.682
  narrow_flops_share: 0.6  # prior: the runs do not determine it
  linear_bandwidth_share: 0.78
  attention_flops_share: 0.665  # prior: the runs do not determine it
  attention_bandwidth_share: 0.883  # prior: the runs do not determine it
  narrow_attention_bandwidth_share: 0.7  # prior: the runs do not determine it
  narrow_expert_share: 0.5  # prior: the runs do not determine it
  wide_expert_share: 0.399  # prior: the runs do not determine it
  fp4_expert_share: 0.348  # prior: the runs do not determine it
  current_expert_gain: 2.1  # prior: the runs do not determine it
  expert_spread: 0.87  # prior: the runs do not determine it
  elementwise_passes: 20.0  # prior: the runs do not determine it
  allreduce_bandwidth_share: 0.6  # prior: the runs do not determine it
  allreduce_time: 4 us  # prior: the runs do not determine it
  layer_time: 49.2 us  # prior: the runs do not determine it
  expert_layer_time: 20 us  # prior: the runs do not determine it
  extra_kernels_time: 21.3 us  # prior: the runs do not determine it
  all_to_all_time: 12.4 us  # prior: the runs do not determine it
  launch_time: 400 us  # prior: the runs do not determine it
  sequence_time: 16.5 us  # prior: the runs do not determine it
  request_time: 15.2 ms  # prior: the runs do not determine it
  tokenize_time: 2 us  # prior: the runs do not determine it
  compute_error: 0.25
  bandwidth_error: 0.2
  source: "fitted by dev/tools/refit.py to the public runs of docs/accuracy.md; priors and bandwidth_error: assumptions"
checked:
  source: "no run is left over to check the fit"
