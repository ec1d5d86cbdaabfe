# DeepSeek V4 Flash at peak hours; off-peak is half. Caching is automatic and writes are free.
date: 2026-12-25
source: "input price and multiples second-hand, from the price table of litellm 1.114.2; the output price (four times the input's), the lifetime and the step are assumptions"
input_usd_per_million: 0.3
output_usd_per_million: 1.2
read: 0.02
lifetimes:
  - {ttl: 2 h}
refresh: true
min_tokens: 0
block_tokens: 64
