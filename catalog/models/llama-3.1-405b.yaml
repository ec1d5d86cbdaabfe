source: config.json of meta-llama/Llama-3.1-405B
layers: 126
hidden_size: 16384
attention_heads: 128
kv_heads: 8
head_dim: 128
intermediate_size: 53248
vocab_size: 128256
context_tokens: 131072
