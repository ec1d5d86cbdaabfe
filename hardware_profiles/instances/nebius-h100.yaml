description: Nebius, 8 x H100
base: h100-sxm
price:
  usd_per_node_hour: 30.80
  source: "on demand in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 1600 GiB
  usable_share: 0.7
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); the share is what two of InferenceX's three H200 clusters can use; rate: assumption"
nvme:
  capacity: 0 GB
  source: "assumption: no local drive is listed"
network:
  bandwidth: 400 Gb/s
  source: "3,200 Gb/s a node: assumption"
