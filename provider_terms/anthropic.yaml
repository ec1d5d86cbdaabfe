# Claude 4: a write costs more than plain input, and each hit renews the lifetime for free.
date: 2026-12-25
source: "Claude Sonnet 4 prices and multipliers as quoted in the docs of the synaps crate; renewal and minimum from Portkey's prompt-caching page. Second-hand: check them before you buy"
input_usd_per_million: 3
output_usd_per_million: 15
read: 0.1
lifetimes:
  - {ttl: 5 min, write: 1.25}
  - {ttl: 1 h, write: 2}
refresh: true
min_tokens: 1024
