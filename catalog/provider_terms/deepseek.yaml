# DeepSeek V4 Flash at peak hours; off-peak is half. Caching is automatic and writes are free.
date: 2026-12-25
source: "the lifetime and the step: assumptions"
prices_of: deepseek/deepseek-v4-flash
lifetimes:
  - {ttl: 2 h}
refresh: true
min_tokens: 0
block_tokens: 64
