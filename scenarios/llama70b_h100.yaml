# Is caching worth it for questions about documents, with Llama 3 70B on one node of H100s?
#
# A few documents are popular and most are not. Their KV is several times what HBM has left,
# and the node's host memory is the tier below it.
version: 1
model: llama-3-70b
hardware: h100-sxm
serving:
  replicas: 2
  tensor_parallel: 4
cache:
  tiers:
    dram: {capacity: 500 GB}  # for each replica; `run` also tries other sizes
workload:
  kind: shared_prefix
  prefixes: 1000
  order: zipf
  zipf_exponent: 0.8
  prefix_tokens: {dist: lognormal, mean: 4500, std: 1500, max: 7000}
  suffix_tokens: {dist: uniform, min: 50, max: 350}
  output_tokens: {dist: lognormal, mean: 250, std: 150, max: 800}
  requests: 2000
  rate: 2
policies: [recompute, hbm, load, adaptive]
slo: {ttft: 2 s, tpot: 50 ms}
