source: the published shape of google/gemma-3-27b-it's text model; not checked against its config.json
layers: 62
hidden_size: 5376
attention_heads: 32
kv_heads: 16
head_dim: 128
intermediate_size: 21504
vocab_size: 262208
context_tokens: 131072
tied_embeddings: true
sliding_window: 1024
window_layers: 52  # five of every six
