description: vLLM before 0.14
source: "vLLM's V1 engine of 2025, not run; checkpoint_tokens is an assumption"
program: vllm
connector: vllm
scheduler: mixed
plans_ahead: false  # asynchronous scheduling was off by default
load_starts: at_once  # before the forward pass
publishes: scheduled
windows: everywhere
state_at_ends: false
utilization_of: all
current_kernels: false
narrow_index_keys: false
defaults:
  - {max_num_seqs: 256, max_num_batched_tokens: 2048, block_size: 16, memory_utilization: 0.9, checkpoint_tokens: 2048}
  - {min_memory: 70 GiB, max_num_seqs: 1024, max_num_batched_tokens: 8192}
