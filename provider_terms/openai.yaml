# GPT-5.6 and later: caching is automatic, and writes are paid for.
date: 2026-12-25
source: "multiples second-hand, from the price table of litellm 1.114.2; lifetimes and minimum from OpenAI's prompt-caching guide; token prices, renewal and the step are assumptions"
input_usd_per_million: 1.25
output_usd_per_million: 10
read: 0.1
lifetimes:
  - {ttl: 30 min, write: 1.25}
  - {ttl: 12 h, write: 2.5}
refresh: true
min_tokens: 1024
block_tokens: 128
