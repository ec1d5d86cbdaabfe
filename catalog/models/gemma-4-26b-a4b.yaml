source: config.json of google/gemma-4-26B-A4B
layers: 30
hidden_size: 2816
attention_heads: 16
kv_heads: 8
head_dim: 256
intermediate_size: 2112
vocab_size: 262144
context_tokens: 262144
tied_embeddings: true
attention:
  - {layers: 5, kv_heads: 2, head_dim: 512, parameters: 49020928}
  - {layers: 25, window: 1024}
experts: {count: 128, active: 8, intermediate_size: 704, shared_size: 2112, layers: 30}
