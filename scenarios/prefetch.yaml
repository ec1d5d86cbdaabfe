# Does prefetching make a tier pay that is slower than recomputing?
#
# `prefetch` uses the time that a request queues. `lookahead` knows it earlier still, as a batch
# or a client that has begun to type would allow.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  tiers:
    remote: {stored_as: memory, read_bandwidth: 3 GB/s, write_bandwidth: 10 GB/s}
workload:
  kind: shared_prefix
  prefixes: 200
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: 100
  requests: 600
  rate: 0.8
policies:
  - recompute
  - hbm
  - load
  - {name: prefetch, kind: load, prefetch: true}
  - {name: lookahead, kind: load, lookahead: 5 s}
sweep:
  cache.tiers.remote.read_bandwidth: [1 GB/s, 3 GB/s, 10 GB/s, 30 GB/s]
