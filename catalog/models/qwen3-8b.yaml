source: config.json of Qwen/Qwen3-8B
layers: 36
hidden_size: 4096
attention_heads: 32
kv_heads: 8
head_dim: 128
intermediate_size: 12288
vocab_size: 151936
context_tokens: 40960
