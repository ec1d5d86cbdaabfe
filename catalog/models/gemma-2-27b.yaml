source: the published shape of google/gemma-2-27b, not checked against its file; the parameters add up
layers: 46
hidden_size: 4608
attention_heads: 32
kv_heads: 16
head_dim: 128
intermediate_size: 36864
vocab_size: 256000
context_tokens: 8192
tied_embeddings: true
sliding_window: 4096
window_layers: 23
