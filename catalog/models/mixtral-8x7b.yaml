source: config.json of mistralai/Mixtral-8x7B-v0.1
layers: 32
hidden_size: 4096
attention_heads: 32
kv_heads: 8
head_dim: 128
intermediate_size: 14336
vocab_size: 32000
context_tokens: 32768
experts: {count: 8, active: 2, intermediate_size: 14336}
