# How long does a drive last under a KV cache, and does admission on second use save it?
#
# A few of these prefixes are popular, and most are never asked for again.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  tiers:
    nvme: {capacity: 3.84 TB, read_bandwidth: 7 GB/s, write_bandwidth: 4 GB/s, admission: second_use}
workload:
  kind: shared_prefix
  prefixes: 5000000
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: 100
  order: zipf
  requests: 1500
  rate: 0.8
policies: [recompute, hbm, adaptive]
sweep:
  cache.tiers.nvme.admission: [always, second_use]
