source: config.json of moonshotai/Kimi-K2.5
layers: 61
hidden_size: 7168
attention_heads: 64
kv_heads: 64
head_dim: 112
intermediate_size: 18432
vocab_size: 163840
context_tokens: 262144
weight_dtype: int4
attention_dtype: bf16
mlp_dtype: bf16
latent: {kv_rank: 512, rope_dim: 64, nope_dim: 128, value_dim: 128, q_rank: 1536}
experts: {count: 384, active: 8, intermediate_size: 2048, shared_size: 2048, layers: 60}
