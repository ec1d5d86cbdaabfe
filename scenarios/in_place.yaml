# How fast must a memory be for attention to read it in place?
#
# Nothing is copied into HBM, but every decode step reads the prefix again. The tier is an assumption.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  connector: ideal  # no product drives such a memory
  tiers:
    near: {medium: direct, capacity: 2 TB, read_bandwidth: 2 TB/s, in_place: true}
workload:
  kind: shared_prefix
  prefixes: 200
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: 100
  requests: 600
  rate: 0.8
policies: [recompute, hbm, load]
sweep:
  cache.tiers.near.read_bandwidth: [100 GB/s, 500 GB/s, 2 TB/s]
