source: config.json of deepseek-ai/DeepSeek-V3
layers: 61
hidden_size: 7168
attention_heads: 128
kv_heads: 128
head_dim: 128
intermediate_size: 18432
vocab_size: 129280
context_tokens: 163840
weight_dtype: fp8
latent: {kv_rank: 512, rope_dim: 64, nope_dim: 128, value_dim: 128, q_rank: 1536}  # replaces kv_heads and head_dim
experts: {count: 256, active: 8, intermediate_size: 2048, shared_size: 2048, layers: 58}
