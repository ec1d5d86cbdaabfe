# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: NVIDIA H100 PCIe 80 GB, no NVLink
accelerators_per_node: 8
flops:
  bf16: 756.5 TFLOP/s
  fp8: 1513 TFLOP/s
  int8: 1513 TFLOP/s
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator)"
hbm:
  capacity: 79.6 GiB
  bandwidth: 2000 GB/s
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); that 79.6 of the 80 GiB are visible is an assumption"
pcie:
  bandwidth: 64 GB/s
  efficiency: 0.78
  latency: 50 us
  source: "peak: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); 50 GB/s achieved on an H100: vLLM blog, KV offloading connector, January 2026; latency and unshared switches: assumptions"
host_memory:
  capacity: 1 TB
  bandwidth: 400 GB/s
  usd_per_gb_month: 0.30
  source: "assumption (a typical node; the price is about $11 a GB over three years, December 2026)"
nvme:
  capacity: 15.36 TB
  read_bandwidth: 28 GB/s
  write_bandwidth: 16 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (4 x 3.84 TB PCIe 4 drive; price of December 2026)"
network:
  bandwidth: 200 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 2.0
  source: "assumption (a rental price of December 2026); set your own"
performance:
  linear_flops_share: 0.63
  narrow_flops_share: 0.6
  linear_bandwidth_share: 0.809
  attention_flops_share: 0.639
  attention_bandwidth_share: 0.901
  narrow_attention_bandwidth_share: 0.7
  narrow_expert_share: 0.23
  wide_expert_share: 0.391
  fp4_expert_share: 0.328
  current_expert_gain: 2.1
  expert_spread: 0.871
  elementwise_passes: 14.4
  allreduce_bandwidth_share: 0.596
  allreduce_time: 3.92 us
  layer_time: 49.1 us
  expert_layer_time: 16.3 us
  extra_kernels_time: 22 us
  all_to_all_time: 12.4 us
  launch_time: 331 us
  sequence_time: 29 us
  request_time: 20.1 ms
  tokenize_time: 2.37 us
  compute_error: 0.25
  bandwidth_error: 0.25
  source: "unchecked: halfway between h100-sxm and the median of the fitted profiles; the errors are assumptions"
