description: Lambda, 8 x B200
base: b200
price:
  usd_per_node_hour: 53.52
  source: "on demand in a US region; second-hand, from two transcriptions of the vendor's sheet (September and October 2026)"
host_memory:
  capacity: 2900 GiB
  usable_share: 0.7
  source: "size: second-hand, from two transcriptions of the vendor's sheet (September and October 2026); the share is what two of InferenceX's three H200 clusters can use; rate: assumption"
nvme:
  capacity: 22 TiB
  source: "size: assumption; rates: assumptions"
