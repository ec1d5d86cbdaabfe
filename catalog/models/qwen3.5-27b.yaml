source: config.json of Qwen/Qwen3.5-27B
layers: 64
hidden_size: 5120
attention_heads: 24
kv_heads: 4
head_dim: 256
intermediate_size: 17408
vocab_size: 248320
context_tokens: 262144
gated_attention: true
recurrent: {layers: 48, state: 3207168 B, parameters: 115834880}
