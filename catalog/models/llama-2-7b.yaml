source: config.json of meta-llama/Llama-2-7b-hf
layers: 32
hidden_size: 4096
attention_heads: 32
kv_heads: 32
head_dim: 128
intermediate_size: 11008
vocab_size: 32000
context_tokens: 4096
weight_dtype: fp16
