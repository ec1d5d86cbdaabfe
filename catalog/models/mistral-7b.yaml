source: config.json of mistralai/Mistral-7B-v0.1, as others reprint it
layers: 32
hidden_size: 4096
attention_heads: 32
kv_heads: 8
head_dim: 128
intermediate_size: 14336
vocab_size: 32000
context_tokens: 32768
sliding_window: 4096  # v0.2 and later have none: {base: mistral-7b, sliding_window: null}
