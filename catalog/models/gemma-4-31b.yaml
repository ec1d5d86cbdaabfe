source: config.json of NVIDIA's NVFP4 build of Gemma 4 31B, without its quantization
layers: 60
hidden_size: 5376
attention_heads: 32
kv_heads: 16
head_dim: 256
intermediate_size: 21504
vocab_size: 262144
context_tokens: 262144
tied_embeddings: true
attention:
  - {layers: 10, kv_heads: 4, head_dim: 512, parameters: 187170816}
  - {layers: 50, window: 1024}
