source: config.json of Qwen/Qwen3.5-397B-A17B; its 32-bit state is assumed from the 27B's
layers: 60
hidden_size: 4096
attention_heads: 32
kv_heads: 2
head_dim: 256
intermediate_size: 0
vocab_size: 248320
context_tokens: 262144
gated_attention: true
experts: {count: 512, active: 10, intermediate_size: 1024, shared_size: 1024, layers: 60}
recurrent: {layers: 45, state: 4268032 B, parameters: 117964800}
