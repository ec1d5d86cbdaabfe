published: bench/examples in casys-kaist/LLMServingSim (MIT)
rules:
  - why: These runs have blocks of 16 tokens and a budget of 2,048, as vLLM had in 2025.
    where: {file: rtx4090_llama8b_requests|rtxpro6000_requests}
    set: {serving.engine: vllm-2025}
  - why: The limits of the runs on the RTX PRO 6000.
    where: {file: rtxpro6000_requests}
    assume: {max_num_seqs: 128, max_num_batched_tokens: 2048}
  - why: Their KV capacity is not recorded, and the 3 to 8% of tokens that they reuse are replayed as new.
    where: {file: rtxpro6000_requests}
    assume: {noise: 0.15}
  - why: It ran on two cards.
    where: {file: rtxpro6000_requests, model: qwen3-32b}
    assume: {tensor_parallel: 2}
  - why: It ran on two cards, with data and expert parallelism.
    where: {file: rtxpro6000_requests, model: qwen3-30b-a3b}
    set: {serving.tensor_parallel: 2, serving.data_parallel_attention: true, serving.expert_parallel: 2}
