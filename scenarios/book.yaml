# What does it take to keep a whole book cached?
#
# A dozen books of 120,000 tokens, each asked about again and again.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  tiers:
    dram: {capacity: 1 TB}
workload:
  kind: shared_prefix
  prefixes: 12
  prefix_tokens: 120k
  suffix_tokens: 200
  output_tokens: 100
  requests: 100
  rate: 0.01
