# At what bandwidth does loading beat recomputing, for MHA and for GQA?
#
# Llama 3.1 70B has 8 KV heads; 64 would be MHA. The load is light, so queues play little part.
model: {base: llama-3.1-70b, kv_heads: 8}
hardware: h100-sxm
serving: {tensor_parallel: 4, kv_capacity_tokens: 50k}
cache:
  tiers:
    remote: {stored_as: memory, read_bandwidth: 3 GB/s, write_bandwidth: 100 GB/s}
workload:
  kind: shared_prefix
  prefixes: 40
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: 100
  requests: 150
  rate: 0.02
policies: [hbm, load]
sweep:
  cache.tiers.remote.read_bandwidth: 1 GB/s..128 GB/s:8:log
  model.kv_heads: [4, 8, 16, 32, 64]
