# GPT-5.5 and earlier: writes are free. A prefix stays in memory for some minutes, or for a day on request.
date: 2026-12-25
source: "the day and the minimum: OpenAI's prompt-caching guide; five minutes and the step: assumptions"
prices_of: openai/gpt-5.5
lifetimes:
  - {ttl: 5 min}
  - {ttl: 1 day}
refresh: true
min_tokens: 1024
block_tokens: 128
