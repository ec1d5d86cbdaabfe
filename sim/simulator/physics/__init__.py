"""Pure functions: KV bytes, FLOPs, step time and the memory ledger."""
