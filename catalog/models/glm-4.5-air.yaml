source: config.json of a fine-tune of zai-org/GLM-4.5-Air
layers: 46
hidden_size: 4096
attention_heads: 96
kv_heads: 8
head_dim: 128
intermediate_size: 10944
vocab_size: 151552
context_tokens: 131072
experts: {count: 128, active: 8, intermediate_size: 1408, shared_size: 1408, layers: 45}
