# GPT-5.6 and later: caching is automatic, and writes are paid for.
date: 2026-12-25
source: "lifetimes and minimum: OpenAI's prompt-caching guide; the longer lifetime's write price: litellm 1.114.2; renewal and the step: assumptions"
prices_of: openai/gpt-5.6-terra
lifetimes:
  - {ttl: 30 min}
  - {ttl: 12 h, write: 2.5}
refresh: true
min_tokens: 1024
block_tokens: 128
