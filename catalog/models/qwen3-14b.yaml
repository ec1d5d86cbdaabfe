source: config.json of Qwen/Qwen3-14B
layers: 40
hidden_size: 5120
attention_heads: 40
kv_heads: 8
head_dim: 128
intermediate_size: 17408
vocab_size: 151936
context_tokens: 40960
