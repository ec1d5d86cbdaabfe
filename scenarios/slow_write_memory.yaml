# Would a huge slow-write, fast-read memory do, with a small fast-write one beside it?
#
# No such part is on sale: every figure of the tier is an assumption.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  connector: ideal  # no product drives such a memory
  tiers:
    big:
      medium: direct  # beside the accelerators, not across PCIe
      capacity: 10 TB
      read_bandwidth: 400 GB/s
      write_bandwidth: 500 MB/s
      usd_per_gb_month: 0.03
      write_buffer: {capacity: 64 GB, write_bandwidth: 400 GB/s}
workload:
  kind: shared_prefix
  prefixes: 200
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: 100
  requests: 600
  rate: 0.8
policies:
  - hbm
  - load
  - {name: lookahead, kind: load, lookahead: 5 s}
sweep:
  cache.tiers.big.write_bandwidth: [20 MB/s, 100 MB/s, 500 MB/s, 2.5 GB/s]
