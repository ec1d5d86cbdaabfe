# Can a host tier no larger than HBM help?
#
# Written through, it holds what HBM holds. Exclusive, it takes what HBM evicts.
# Also try `write: back`, `admission: second_use` and `ttl: 5 min`.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  tiers:
    dram: {capacity: 130 GB, placement: exclusive}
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
  cache.tiers.dram.placement: [inclusive, exclusive]
