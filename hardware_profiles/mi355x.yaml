# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: AMD Instinct MI355X 288 GiB
accelerators_per_node: 8
flops:
  bf16: 2500 TFLOP/s
  fp8: 5000 TFLOP/s
  int8: 5000 TFLOP/s
  fp4: 10100 TFLOP/s
  source: "AMD's specification, as third parties quote it; int8: assumption"
hbm:
  capacity: 288 GiB
  bandwidth: 8000 GB/s
  source: "capacity: ROCm's documentation; bandwidth: AMD's specification, as third parties quote it"
interconnect:
  bandwidth: 504 GB/s
  source: "seven Infinity Fabric links of 144 GB/s, assumed to be both ways together: AMD's specification, as third parties quote it"
pcie:
  bandwidth: 64 GB/s
  efficiency: 0.78
  latency: 50 us
  source: "assumption (PCIe 5 x16, as efficient as on the H100)"
host_memory:
  capacity: 3 TB
  bandwidth: 400 GB/s
  usd_per_gb_month: 0.30
  source: "assumption (a typical node; the price is about $11 a GB over three years, December 2026)"
nvme:
  capacity: 30.72 TB
  read_bandwidth: 104 GB/s
  write_bandwidth: 56 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (8 x 3.84 TB PCIe 5 drive; price of December 2026)"
network:
  bandwidth: 400 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 5
  source: "assumption (a rental price of December 2026); set your own"
# Unchecked: there are no measurements, so the step-time constants are those of the nearest profile.
performance: b200
