source: config.json of moonshotai/Kimi-K3
layers: 93
hidden_size: 7168
attention_heads: 96
kv_heads: 96
head_dim: 74
intermediate_size: 33792
vocab_size: 163840
context_tokens: 1048576
weight_dtype: fp4
attention_dtype: bf16
mlp_dtype: bf16
gated_attention: true
latent: {kv_rank: 512, rope_dim: 64, nope_dim: 128, value_dim: 128, q_rank: 1536}
experts: {count: 896, active: 16, intermediate_size: 3072, shared_size: 6144, layers: 92, input_size: 3584}
recurrent: {layers: 69, state: 6.51264 MB, parameters: 442892288}
