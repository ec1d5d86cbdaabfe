# Gemini 3: caching is automatic and writes are free, but no lifetime is promised.
date: 2026-12-25
source: "minimum: the price table of litellm 1.114.2; the lifetime: assumption"
prices_of: google/gemini-3-pro-preview
lifetimes:
  - {ttl: 5 min}
refresh: true
min_tokens: 4096
