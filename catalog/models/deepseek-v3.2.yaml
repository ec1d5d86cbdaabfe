source: config.json of deepseek-ai/DeepSeek-V3.2
layers: 61
hidden_size: 7168
attention_heads: 128
kv_heads: 128
head_dim: 56
intermediate_size: 18432
vocab_size: 129280
context_tokens: 163840
weight_dtype: fp8
attention:
  - {layers: 61, indexer: {heads: 64, dim: 128, top_k: 2048, layers: 61}, fp8_entry_bytes: 656}
latent: {kv_rank: 512, rope_dim: 64, nope_dim: 128, value_dim: 128, q_rank: 1536}
experts: {count: 256, active: 8, intermediate_size: 2048, shared_size: 2048, layers: 58}
