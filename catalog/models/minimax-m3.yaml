source: config.json of NVIDIA's NVFP4 build of MiniMax M3, without its quantization
layers: 60
hidden_size: 6144
attention_heads: 64
kv_heads: 4
head_dim: 128
intermediate_size: 12288
vocab_size: 200064
context_tokens: 1048576
attention:
  - {layers: 3}
  - {layers: 57, indexer: {heads: 4, dim: 128, top_k: 2048}}
experts: {count: 128, active: 4, intermediate_size: 3072, shared_size: 3072, layers: 57}
