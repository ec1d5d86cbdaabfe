# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
description: NVIDIA B300 288 GB, HGX node
accelerators_per_node: 8
flops:
  bf16: 2250 TFLOP/s
  fp8: 4500 TFLOP/s
  fp4: 14000 TFLOP/s
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator)"
hbm:
  capacity: 288400343040 B
  bandwidth: 7750 GB/s
  source: "NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); the capacity is what the driver reports"
interconnect:
  bandwidth: 900 GB/s
  reduces_in_switch: true
  source: "NVLink 5: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); in-switch reduction: assumption"
pcie:
  bandwidth: 128 GB/s
  efficiency: 0.78
  latency: 50 us
  source: "PCIe 6 x16: NVIDIA AIConfigurator system files (ai-dynamo/aiconfigurator); a PCIe 5 host halves it; efficiency and latency: assumptions"
host_memory:
  capacity: 2 TB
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
  bandwidth: 800 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 7
  source: "assumption (a rental price of December 2026); set your own"
# Unchecked: there are no measurements, so the step-time constants are those of the nearest profile.
performance: b200
