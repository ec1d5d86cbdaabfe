# Does a lossy base plus a residual still save over the original?
#
# The base is a quarter of the size, about what CacheGen reports. The other figures are assumptions;
# the sweep varies the one that decides. `residual: {ratio: 2, tier: NAME}` moves it to a slower tier.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  tiers:
    remote:
      stored_as: memory
      read_bandwidth: 4 GB/s
      compression:
        ratio: 4
        lossy: true
        encode_bandwidth: 50 GB/s
        decode_bandwidth: 50 GB/s
        residual: {ratio: 2}
workload:
  kind: shared_prefix
  prefixes: 200
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: 100
  requests: 600
  rate: 0.5
policies:
  - hbm
  - {name: exact, kind: load}
  - {name: lossy, kind: load, read_residual: false}
sweep:
  cache.tiers.remote.compression.residual.ratio: [1, 1.33, 2, 4]
