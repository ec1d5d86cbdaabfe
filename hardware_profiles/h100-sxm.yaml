# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: NVIDIA H100 SXM 80 GB, HGX node
accelerators_per_node: 8
flops:
  bf16: 989 TFLOP/s
  fp8: 1978 TFLOP/s
  int8: 1978 TFLOP/s
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator)"
hbm:
  capacity: 79.6 GiB
  bandwidth: 3350 GB/s
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); that 79.6 of the 80 GiB are visible is an assumption"
interconnect:
  bandwidth: 450 GB/s
  reduces_in_switch: true
  source: "NVLink: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); in-switch reduction: assumption"
pcie:
  bandwidth: 64 GB/s
  efficiency: 0.78
  latency: 50 us
  source: "peak: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); 50 GB/s achieved on an H100: vLLM blog, KV offloading connector, January 2026; latency and unshared switches: assumptions"
host_memory:
  capacity: 2 TB
  bandwidth: 400 GB/s
  usd_per_gb_month: 0.30
  source: "assumption (a typical node; the price is about $11 a GB over three years, December 2026)"
nvme:
  capacity: 30.72 TB
  read_bandwidth: 56 GB/s
  write_bandwidth: 32 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (8 x 3.84 TB PCIe 4 drive; price of December 2026)"
network:
  bandwidth: 400 Gb/s
  latency: 100 us
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); latency: assumption"
price:
  usd_per_hour: 2.5
  source: "assumption (a rental price of December 2026); set your own"
performance:
  linear_flops_share: 0.56
  narrow_flops_share: 0.573
  linear_bandwidth_share: 0.795
  attention_flops_share: 0.55  # prior: the runs do not determine it
  attention_bandwidth_share: 0.962
  narrow_attention_bandwidth_share: 0.7  # prior: the runs do not determine it
  narrow_expert_share: 0.253
  current_expert_gain: 2.1
  expert_spread: 0.803
  elementwise_passes: 13.3
  allreduce_bandwidth_share: 0.6  # prior: the runs do not determine it
  allreduce_time: 4.1 us
  layer_time: 46.2 us
  expert_layer_time: 12.7 us
  launch_time: 482 us
  sequence_time: 50.6 us
  request_time: 17.9 ms
  tokenize_time: 2.74 us
  compute_error: 0.09
  bandwidth_error: 0.2
  source: "fitted by `calibrate --from-priors` to 118 runs from silicon_sample.csv of ai-dynamo/aiconfigurator (Apache 2.0); priors and bandwidth_error: assumptions"
