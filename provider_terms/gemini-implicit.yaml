# Gemini 3: caching is automatic and writes are free, but no lifetime is promised.
date: 2026-12-25
source: "multiples and minimum second-hand, from the price table of litellm 1.114.2; token prices are assumed equal to Gemini 2.5 Pro's; the lifetime is an assumption"
input_usd_per_million: 1.25
output_usd_per_million: 10
read: 0.1
lifetimes:
  - {ttl: 5 min}
refresh: true
min_tokens: 4096
