source: "the shape of Qwen/Qwen3.5-9B as THUDM/slime gives it; the recurrent layers are derived from their state of 25.1 MiB in d-nyamkhuu/kv-tier-bench"
layers: 32
hidden_size: 4096
attention_heads: 16
kv_heads: 4
head_dim: 256
intermediate_size: 12288
vocab_size: 248320
context_tokens: 262144
gated_attention: true
recurrent: {layers: 24, state: 2146304 B, parameters: 67371008}
