description: AWS g6e.xlarge
base: l40s
accelerators_per_node: 1
price:
  usd_per_node_hour: 1.86
  source: "on demand in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 32 GiB
  usable_share: 0.7
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); the share is what two of InferenceX's three H200 clusters can use; rate: assumption"
nvme:
  capacity: 250 GB
  read_bandwidth: 0.5 GB/s
  write_bandwidth: 0.25 GB/s
  source: "size: assumption; rates: assumptions"
network:
  bandwidth: 20 Gb/s
  source: "20 Gb/s a node: assumption"
