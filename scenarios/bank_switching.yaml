# Can lookahead hide the switches of a banked memory?
#
# Only the selected bank can be read. Every figure of the tier is an assumption.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  connector: ideal  # no product drives such a memory
  tiers:
    banked:
      medium: direct
      capacity: 10 TB
      read_bandwidth: 400 GB/s
      usd_per_gb_month: 0.03
      banks: {count: 16, switch_time: 500 ms}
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
  cache.tiers.banked.banks.switch_time: [20 ms, 100 ms, 500 ms, 3 s]
