source: config.json of MiniMaxAI/MiniMax-M2.5, as others quote it
layers: 62
hidden_size: 3072
attention_heads: 48
kv_heads: 8
head_dim: 128
intermediate_size: 1536
vocab_size: 200064
context_tokens: 196608
weight_dtype: fp8
experts: {count: 256, active: 8, intermediate_size: 1536, layers: 62}
