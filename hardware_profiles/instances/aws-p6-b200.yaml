description: AWS p6-b200.48xlarge
base: b200
price:
  usd_per_node_hour: 113.93
  source: "on demand in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 2048 GiB
  usable_share: 0.7
  source: "size: assumption; the share is what two of InferenceX's three H200 clusters can use; rate: assumption"
nvme:
  capacity: 30.4 TB
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); rates: assumptions"
network:
  bandwidth: 400 Gb/s
  source: "3,200 Gb/s a node: second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
