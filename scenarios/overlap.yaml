# How much of a load can hide behind compute?
#
# `overlap` computes each layer as its KV arrives, and stalls the whole batch if it is late.
# `hybrid` computes the front of the prefix while it loads the back.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  connector: ideal  # so that only the policy decides what overlaps
  tiers:
    remote: {stored_as: memory, read_bandwidth: 5 GB/s}
workload:
  kind: shared_prefix
  prefixes: 200
  prefix_tokens: 6000
  suffix_tokens: 2000
  output_tokens: 100
  requests: 600
  rate: 0.3
policies:
  - recompute
  - hbm
  - load
  - {name: overlap, kind: load, overlap: true}
  - hybrid
sweep:
  workload.suffix_tokens: [200, 2000, 6000]  # the compute that a load can hide behind
