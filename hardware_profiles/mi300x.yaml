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
# Unchecked: there are no measurements, so the step-time constants are those of the nearest profile.
performance: h200
