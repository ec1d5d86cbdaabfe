description: Google Cloud a3-highgpu-8g
base: h100-sxm
price:
  usd_per_node_hour: 88.49
  source: "on demand in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 1872 GiB
  usable_share: 0.7
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); the share is what two of InferenceX's three H200 clusters can use; rate: assumption"
nvme:
  capacity: 6000 GiB
  read_bandwidth: 6.2 GB/s
  write_bandwidth: 3.1 GB/s
  source: "size: assumption; rates: assumptions"
network:
  bandwidth: 125 Gb/s
  source: "1,000 Gb/s a node: assumption"
