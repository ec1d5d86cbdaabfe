# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: NVIDIA GH200 96 GB, with NVLink-C2C to its host memory
accelerators_per_node: 1
flops:
  bf16: 989 TFLOP/s
  fp8: 1978 TFLOP/s
  int8: 1978 TFLOP/s
  source: "assumption (as the H100 SXM)"
hbm:
  capacity: 96 GB
  bandwidth: 4000 GB/s
  source: "assumption"
pcie:
  bandwidth: 450 GB/s
  efficiency: 0.8
  latency: 20 us
  source: "NVLink-C2C peak: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); efficiency and latency: assumptions"
host_memory:
  capacity: 480 GB
  bandwidth: 380 GB/s
  usd_per_gb_month: 0.30
  source: "assumption (a typical node; the price is about $11 a GB over three years, December 2026)"
nvme:
  capacity: 7.68 TB
  read_bandwidth: 26 GB/s
  write_bandwidth: 14 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (2 x 3.84 TB PCIe 5 drive; price of December 2026)"
network:
  bandwidth: 400 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 2.5
  source: "assumption (a rental price of December 2026); set your own"
performance:
  linear_flops_share: 0.7
  narrow_flops_share: 0.568
  linear_bandwidth_share: 0.828
  attention_flops_share: 0.75
  attention_bandwidth_share: 0.898
  narrow_attention_bandwidth_share: 0.569
  narrow_expert_share: 0.23
  wide_expert_share: 0.399
  fp4_expert_share: 0.294
  current_expert_gain: 2.13
  expert_spread: 0.962
  elementwise_passes: 17.7
  allreduce_bandwidth_share: 0.589
  allreduce_time: 3.03 us
  layer_time: 52.2 us
  expert_layer_time: 23.7 us
  extra_kernels_time: 22 us
  all_to_all_time: 12.4 us
  launch_time: 332 us
  sequence_time: 20.2 us
  request_time: 21.4 ms
  tokenize_time: 2.46 us
  compute_error: 0.25
  bandwidth_error: 0.25
  source: "unchecked: halfway between h200 and the median of the fitted profiles; the errors are assumptions"
