# GPT-6.1 and 6.2: as `openai`, with cheaper reads.
date: 2026-12-25
source: "lifetimes and minimum: OpenAI's prompt-caching guide; the longer lifetime's write price: litellm 1.114.2; renewal and the step: assumptions"
prices_of: openai/gpt-6.1-sol
lifetimes:
  - {ttl: 30 min}
  - {ttl: 12 h, write: 2.5}
refresh: true
min_tokens: 1024
block_tokens: 128
