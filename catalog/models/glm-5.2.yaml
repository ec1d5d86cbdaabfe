source: config.json of zai-org/GLM-5.2
layers: 78
hidden_size: 6144
attention_heads: 64
kv_heads: 64
head_dim: 192
intermediate_size: 12288
vocab_size: 154880
context_tokens: 1048576
attention:
  - {layers: 78, indexer: {heads: 32, dim: 128, top_k: 2048, layers: 21}, fp8_entry_bytes: 656}
latent: {kv_rank: 512, rope_dim: 64, nope_dim: 192, value_dim: 256, q_rank: 2048}
experts: {count: 256, active: 8, intermediate_size: 2048, shared_size: 2048, layers: 75}
