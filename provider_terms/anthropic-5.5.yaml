# Sonnet and Opus 5.5: as `anthropic`, with cheaper reads and a lower minimum. Fable 5.1 and 5.2 read at 0.025.
date: 2026-12-25
source: "multiples and minimum second-hand, from the price table of litellm 1.114.2; token prices are assumed equal to Sonnet 4's"
input_usd_per_million: 3
output_usd_per_million: 15
read: 0.05
lifetimes:
  - {ttl: 5 min, write: 1.25}
  - {ttl: 1 h, write: 2}
refresh: true
min_tokens: 512
