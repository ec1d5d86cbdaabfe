# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: NVIDIA A100 SXM 40 GB, HGX node
accelerators_per_node: 8
flops:
  bf16: 312 TFLOP/s
  int8: 624 TFLOP/s
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator)"
hbm:
  capacity: 39.5 GiB
  bandwidth: 1555 GB/s
  source: "bandwidth: NVIDIA's A100 data sheet; that 39.5 of the 40 GiB are visible is an assumption"
interconnect:
  bandwidth: 300 GB/s
  source: "NVLink: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator)"
pcie:
  bandwidth: 32 GB/s
  efficiency: 0.8
  latency: 50 us
  source: "peak: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); 24 to 27 GB/s achieved on an RTX 4090: NVIDIA/nvbandwidth issue 15; latency and unshared switches: assumptions"
host_memory:
  capacity: 1 TB
  bandwidth: 280 GB/s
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
  bandwidth: 200 Gb/s
  latency: 100 us
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); latency: assumption"
price:
  usd_per_hour: 1.1
  source: "assumption (a rental price of December 2026); set your own"
# Unchecked: there are no measurements, so the step-time constants are those of the nearest profile.
performance: a100-80gb
