# Do smaller and sparser KV caches change the answer, on H100s, GB200s and TPUs?
#
# Every model gets the same sixteen accelerators, which the largest need, and a store across the network.
model: deepseek-v3.2
hardware: h100-sxm
serving: {tensor_parallel: 8, pipeline_parallel: 2}
cache:
  tiers:
    remote: {stored_as: memory, capacity: 20 TB, read_bandwidth: 4 GB/s}
workload:
  kind: shared_prefix
  prefixes: 1000
  prefix_tokens: 32768
  suffix_tokens: 200
  output_tokens: 100
  requests: 100
  rate: 0.1
policies: [recompute, load]
sweep:
  model:
    - {base: llama-3.1-70b, name: llama-70b-with-mha, kv_heads: 64}
    - llama-3.1-70b
    - deepseek-v3
    - deepseek-v3.2
    - qwen3.5-397b-a17b
    - deepseek-v4-flash
  hardware: [h100-sxm, gb200, tpu-v7]
