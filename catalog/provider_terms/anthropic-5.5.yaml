# Sonnet and Opus 5.5: as `anthropic`, with cheaper reads and a lower minimum. Fable 5.1 and 5.2 read at 0.025.
date: 2026-12-25
source: "minimum and the hour's write price: the price table of litellm 1.114.2"
prices_of: anthropic/claude-sonnet-5-5
lifetimes:
  - {ttl: 5 min}
  - {ttl: 1 h, write: 2}
refresh: true
min_tokens: 512
