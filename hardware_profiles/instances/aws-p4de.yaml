description: AWS p4de.24xlarge
base: a100-80gb
price:
  usd_per_node_hour: 27.45
  source: "on demand in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 1152 GiB
  usable_share: 0.7
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); the share is what two of InferenceX's three H200 clusters can use; rate: assumption"
nvme:
  capacity: 8 TB
  read_bandwidth: 16 GB/s
  write_bandwidth: 8 GB/s
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); rates: assumptions"
network:
  bandwidth: 50 Gb/s
  source: "400 Gb/s a node: second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
