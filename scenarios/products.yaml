# How much of a tier's ideal gain does each real product deliver, and where does one lose?
#
# All run under vLLM's scheduler, on the same memory, so that only the connector differs.
model: llama-3.1-8b
hardware: h100-sxm
cache:
  tiers:
    dram: {capacity: 250 GB}
workload:
  kind: shared_prefix
  prefixes: 220
  prefix_tokens: 8000
  suffix_tokens: 200
  output_tokens: {dist: uniform, min: 10, max: 90}
  requests: 2000
  concurrency: 16
policies:
  - hbm
  - {name: ideal, kind: load, cache: {connector: ideal}}
  - {name: vllm, kind: load, cache: {connector: vllm}}
  - {name: lmcache, kind: load, cache: {connector: lmcache}}
  - {name: lmcache_server, kind: load, cache: {connector: lmcache_server}}
  - {name: hicache, kind: load, cache: {connector: hicache}}
objective: throughput
sweep:
  workload.prefixes: [30, 120, 220, 10000]
