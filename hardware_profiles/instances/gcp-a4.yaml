description: Google Cloud a4-highgpu-8g, with flex-start
base: b200
price:
  usd_per_node_hour: 64.44
  source: "flex-start in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 3968 GiB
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
