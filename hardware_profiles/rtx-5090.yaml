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
# Unchecked: there are no measurements, so the step-time constants are those of the nearest profile.
performance: rtx-4090
