source: config.json of Qwen/Qwen3-32B
layers: 64
hidden_size: 5120
attention_heads: 64
kv_heads: 8
head_dim: 128
intermediate_size: 25600
vocab_size: 151936
context_tokens: 40960
