# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: AMD Instinct MI300X 192 GiB
accelerators_per_node: 8
flops:
  bf16: 1307 TFLOP/s
  fp8: 2615 TFLOP/s
  int8: 2615 TFLOP/s
  source: "the specification as quoted in alpharomercoma/MI300X-vs-H200; int8: assumption"
hbm:
  capacity: 192 GiB
  bandwidth: 5300 GB/s
  source: "capacity: ROCm's documentation; bandwidth: the specification as quoted in alpharomercoma/MI300X-vs-H200"
interconnect:
  bandwidth: 448 GB/s
  source: "assumption (seven Infinity Fabric links)"
pcie:
  bandwidth: 64 GB/s
  efficiency: 0.78
  latency: 50 us
  source: "PCIe 5 x16: AMD's MLPerf Inference 4.1 system description; efficiency and latency: assumptions"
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
  source: "assumption"
price:
  usd_per_hour: 2.5
  source: "assumption (a rental price of December 2026); set your own"
performance:
  linear_flops_share: 0.7  # prior: the runs do not determine it
  narrow_flops_share: 0.6  # prior: the runs do not determine it
  linear_bandwidth_share: 0.818  # prior: the runs do not determine it
  attention_flops_share: 0.665  # prior: the runs do not determine it
  attention_bandwidth_share: 0.883  # prior: the runs do not determine it
  narrow_attention_bandwidth_share: 0.7  # prior: the runs do not determine it
  narrow_expert_share: 0.5  # prior: the runs do not determine it
  wide_expert_share: 0.399  # prior: the runs do not determine it
  fp4_expert_share: 0.348  # prior: the runs do not determine it
  current_expert_gain: 2.1  # prior: the runs do not determine it
  expert_spread: 1.0
  elementwise_passes: 20.0  # prior: the runs do not determine it
  allreduce_bandwidth_share: 0.195
  allreduce_time: 4 us  # prior: the runs do not determine it
  layer_time: 57.3 us
  expert_layer_time: 20 us  # prior: the runs do not determine it
  extra_kernels_time: 120 us
  all_to_all_time: 12.4 us  # prior: the runs do not determine it
  launch_time: 400 us  # prior: the runs do not determine it
  sequence_time: 32.4 us
  request_time: 18.5 ms
  tokenize_time: 2 us  # prior: the runs do not determine it
  compute_error: 0.53
  bandwidth_error: 0.2
  source: "fitted by dev/tools/refit.py to the public runs of docs/accuracy.md; priors and bandwidth_error: assumptions"
checked:
  dense: {error: 0.53, prompt_tokens: 2048}
  source: "measured by dev/tools/refit.py on runs whose model or fleet the fit did not see"
