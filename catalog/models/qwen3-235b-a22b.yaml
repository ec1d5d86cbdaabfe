source: config.json of Qwen/Qwen3-235B-A22B
layers: 94
hidden_size: 4096
attention_heads: 64
kv_heads: 4
head_dim: 128
intermediate_size: 12288
vocab_size: 151936
context_tokens: 40960
experts: {count: 128, active: 8, intermediate_size: 1536}
