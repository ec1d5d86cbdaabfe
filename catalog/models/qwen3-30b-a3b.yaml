source: the published shape of Qwen/Qwen3-30B-A3B, not checked against its file; the parameters add up
layers: 48
hidden_size: 2048
attention_heads: 32
kv_heads: 4
head_dim: 128
intermediate_size: 6144
vocab_size: 151936
context_tokens: 40960
experts: {count: 128, active: 8, intermediate_size: 768, layers: 48}
