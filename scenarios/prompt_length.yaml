# From what prompt length does each tier win?
#
# Run it with `breakeven`. The two remote stores are assumptions: one is slow, the other far away.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  tiers:
    dram: {capacity: 1 TB}
    slow: {medium: remote, stored_as: memory, read_bandwidth: 3 GB/s, latency: 2 ms}
    far: {medium: remote, stored_as: memory, read_bandwidth: 20 GB/s, latency: 200 ms}
workload:
  kind: shared_prefix
  prefixes: 200
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: 100
  requests: 600
  rate: 0.8
