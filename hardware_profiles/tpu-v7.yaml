# FLOP/s are dense peaks and link rates are one direction, for one accelerator.
# host_memory and nvme are for one node.
# Software sees a chip as two devices, and an accelerator here is one device: four chips are tensor_parallel 8.
description: Google TPU v7 (Ironwood), one of the two devices of a chip
accelerators_per_node: 8
flops:
  bf16: 1153.5 TFLOP/s
  fp8: 2307 TFLOP/s
  source: "half of a chip's, from Google's TPU7x documentation"
hbm:
  capacity: 96 GiB
  bandwidth: 3690 GB/s
  source: "half of a chip's, from Google's TPU7x documentation"
interconnect:
  bandwidth: 300 GB/s
  domain: 4096
  source: "half of a chip's, from Google's TPU7x documentation, as third parties quote it; the domain is this program's limit, and a pod is larger"
pcie:
  bandwidth: 16 GB/s
  efficiency: 0.8
  latency: 50 us
  source: "assumption: Google does not publish it, so a chip is given the v6e's link"
host_memory:
  capacity: 960 GB
  bandwidth: 400 GB/s
  usd_per_gb_month: 0.30
  source: "capacity, for four chips: Google's TPU7x documentation; bandwidth and price: assumptions"
nvme:
  capacity: 3.84 TB
  read_bandwidth: 7 GB/s
  write_bandwidth: 4 GB/s
  latency: 200 us
  endurance_dwpd: 1
  usd_per_gb_month: 0.01
  source: "assumption (1 x 3.84 TB PCIe 4 drive; price of December 2026)"
network:
  bandwidth: 50 Gb/s
  latency: 100 us
  source: "assumption"
price:
  usd_per_hour: 3
  source: "assumption (a rental price of December 2026); set your own"
# Unchecked: there are no measurements, so the step-time constants are those of the nearest profile.
performance: tpu-v6e
