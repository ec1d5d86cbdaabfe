source: config.json of meta-llama/Llama-3.1-70B
layers: 80
hidden_size: 8192
attention_heads: 64
kv_heads: 8
head_dim: 128
intermediate_size: 28672
vocab_size: 128256
context_tokens: 131072
