source: config.json of openai/gpt-oss-20b
layers: 24
hidden_size: 2880
attention_heads: 64
kv_heads: 8
head_dim: 64
intermediate_size: 2880
vocab_size: 201088
context_tokens: 131072
weight_dtype: fp4
sliding_window: 128
window_layers: 12
experts: {count: 32, active: 4, intermediate_size: 2880, quantized_alone: true}
