# Claude 4: a write costs more than plain input, and each hit renews the lifetime for free.
date: 2026-12-25
source: "renewal and minimum: Portkey's prompt-caching page; the hour's write price: the docs of the synaps crate"
prices_of: anthropic/claude-sonnet-4-0
lifetimes:
  - {ttl: 5 min}
  - {ttl: 1 h, write: 2}
refresh: true
min_tokens: 1024
