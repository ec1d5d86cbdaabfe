# Rented: you create a cache, choose its lifetime, and pay for it by the token-hour.
# The bill assumes that you create caches only for content that you will send again.
date: 2026-12-25
source: "rent and a chosen lifetime: Google's Context caching page; the storage price is 1.5 Pro's, from Google's developer forum; the write price and the minimum: assumptions"
prices_of: google/gemini-2.5-pro
storage_usd_per_million_hours: 4.5
lifetimes:
  - {ttl: 1 min}
  - {ttl: 2 min}
  - {ttl: 5 min}
  - {ttl: 10 min}
  - {ttl: 30 min}
  - {ttl: 1 h}
  - {ttl: 1 day}
refresh: false
min_tokens: 2048
writes_shared_only: true
