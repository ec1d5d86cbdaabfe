# Which eviction rule makes the most of HBM when popularity is skewed?
#
# `clairvoyant` knows the requests to come, so it shows how much is left to gain.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache: {eviction: s3fifo}
workload:
  kind: shared_prefix
  prefixes: 600
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: 100
  order: zipf
  zipf_exponent: 0.8
  requests: 1500
  rate: 0.8
policies: [recompute, hbm]
sweep:
  cache.eviction: [fifo, lru, s3fifo, lfu, cost, clairvoyant]
