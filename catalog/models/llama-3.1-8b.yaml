source: config.json of meta-llama/Llama-3.1-8B
layers: 32
hidden_size: 4096
attention_heads: 32
kv_heads: 8
head_dim: 128
intermediate_size: 14336
vocab_size: 128256
context_tokens: 131072
