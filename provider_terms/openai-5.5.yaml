# GPT-5.5 and earlier: writes are free. A prefix stays in memory for some minutes, or for a day on request.
date: 2026-12-25
source: "multiples second-hand, from the price table of litellm 1.114.2; the day and the minimum from OpenAI's prompt-caching guide; token prices, five minutes and the step are assumptions"
input_usd_per_million: 1.25
output_usd_per_million: 10
read: 0.1
lifetimes:
  - {ttl: 5 min}
  - {ttl: 1 day}
refresh: true
min_tokens: 1024
block_tokens: 128
