source: the published shape of Qwen/Qwen3-Coder-480B-A35B-Instruct, not checked against its file; the parameters add up
layers: 62
hidden_size: 6144
attention_heads: 96
kv_heads: 8
head_dim: 128
intermediate_size: 8192
vocab_size: 151936
context_tokens: 262144
experts: {count: 160, active: 8, intermediate_size: 2560, layers: 62}
