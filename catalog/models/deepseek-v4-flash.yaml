source: config.json of deepseek-ai/DeepSeek-V4-Flash
layers: 43
hidden_size: 4096
attention_heads: 64
kv_heads: 1
head_dim: 512
intermediate_size: 0
vocab_size: 129280
context_tokens: 1048576
weight_dtype: fp4
attention_dtype: fp8
mlp_dtype: fp8
kv_dtype: fp8
attention:
  - {layers: 2, window: 128, keys_are_values: true, fp8_entry_bytes: 584, parameters: 106954752}
  - {layers: 21, window: 128, compression: 4, indexer: {heads: 64, dim: 128, top_k: 512}, keys_are_values: true, fp8_entry_bytes: 584, parameters: 125829120}
  - {layers: 20, window: 128, compression: 128, keys_are_values: true, fp8_entry_bytes: 584, parameters: 111149056}
experts: {count: 256, active: 6, intermediate_size: 2048, shared_size: 2048, layers: 43}
