description: Google Cloud a3-ultragpu-8g
base: h200
price:
  usd_per_node_hour: 84.81
  source: "on demand in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 2952 GiB
  usable_share: 0.7
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); the share is what two of InferenceX's three H200 clusters can use; rate: assumption"
nvme:
  capacity: 12000 GiB
  read_bandwidth: 12 GB/s
  write_bandwidth: 6 GB/s
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); rates: assumptions"
network:
  bandwidth: 450 Gb/s
  source: "3,600 Gb/s a node: second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
