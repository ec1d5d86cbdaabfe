source: config.json of meta-llama/Llama-2-70b-hf, as others reprint it
layers: 80
hidden_size: 8192
attention_heads: 64
kv_heads: 8
head_dim: 128
intermediate_size: 28672
vocab_size: 32000
context_tokens: 4096
weight_dtype: fp16
