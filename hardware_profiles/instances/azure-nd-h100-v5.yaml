description: Azure ND H100 v5
base: h100-sxm
price:
  usd_per_node_hour: 98.32
  source: "on demand in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 1900 GiB
  usable_share: 0.7
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); the share is what two of InferenceX's three H200 clusters can use; rate: assumption"
nvme:
  capacity: 28000 GiB
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); rates: assumptions"
network:
  bandwidth: 400 Gb/s
  source: "3,200 Gb/s a node: second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
