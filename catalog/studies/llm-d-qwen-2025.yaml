source: llm-d-qwen-2025
fleet: llm-d-16-h100
published: llm-d/llm-d-kv-cache (Apache 2.0), benchmarking/73-capacity, 2025
setup: >-
  inference-perf sends a shuffled pool of prompts, each a shared prefix and a question, to sixteen H100s. Every stage starts
  at the pool's first prompt, and drains before the next. The first stage is a warm-up that is not reported. TTFTs that are
  too low for their throughput are left out.
assumptions:
  - The approximate index remembers 500,000 tokens for each replica, as it did by default then.
scenario:
  model: qwen3-32b
  hardware: h100-sxm
  serving: {engine: vllm-2025, replicas: 8, tensor_parallel: 2, block_size: 64, kv_capacity_tokens: 307328}
  workload:
    kind: shared_prefix
    order: shuffled
    stages:
      - {rate: 15, duration: 50}
      - {rate: 3, duration: 20}
      - {rate: 10, duration: 20}
      - {rate: 15, duration: 20}
      - {rate: 20, duration: 38}
      - {rate: 22, duration: 34}
      - {rate: 25, duration: 30}
      - {rate: 30, duration: 25}
      - {rate: 35, duration: 21}
      - {rate: 40, duration: 38}
      - {rate: 43, duration: 36}
      - {rate: 46, duration: 33}
      - {rate: 49, duration: 30}
      - {rate: 52, duration: 29}
      - {rate: 55, duration: 27}
      - {rate: 57, duration: 26}
      - {rate: 60, duration: 25}
    prefixes: 150
    prompts_per_prefix: 5
    suffix_tokens: 1200
    prefix_tokens: 6000
    output_tokens: 1000
  policies: [hbm]
arms:
  - {name: random, set: {serving.routing: random}}
  - name: approximate-scorers
    set: {serving.routing: {kind: llm_d, prefix: 1, queue: 1, kv: 1, match_tokens: 4096, index_tokens: 500000}}
  - {name: load-scorers, set: {serving.routing: {kind: llm_d, prefix: 0, queue: 1, kv: 1}}}
  - {name: precise-scorers, set: {serving.routing: {kind: llm_d, index: precise}}}
studies:
  - name: llm-d-qwen-2025
    arms:
      - name: random
        stages:
          - null
          - {ttft: 0.622, ttft_p90: 0.82, output_tokens_per_s: 1314.0}
          - {ttft: 0.826, ttft_p90: 1.398, output_tokens_per_s: 3568.5}
          - {ttft: 1.278, ttft_p90: 2.299, output_tokens_per_s: 3791.1}
          - {ttft: 25.073, ttft_p90: 70.273, output_tokens_per_s: 4933.1}
          - {ttft: 28.185, ttft_p90: 78.42, output_tokens_per_s: 4765.4}
          - {ttft: 30.689, ttft_p90: 82.943, output_tokens_per_s: 4781.3}
          - {ttft: 32.212, ttft_p90: 86.182, output_tokens_per_s: 4636.3}
          - {ttft: 34.043, ttft_p90: 91.519, output_tokens_per_s: 4332.6}
          - {output_tokens_per_s: 4773.8}
          - {output_tokens_per_s: 4844.6}
          - {output_tokens_per_s: 4969.5}
          - {output_tokens_per_s: 4783.2}
          - {output_tokens_per_s: 4845.1}
          - {output_tokens_per_s: 4921.7}
          - {output_tokens_per_s: 4764.2}
          - {output_tokens_per_s: 4835.2}
      - name: approximate-scorers
        stages:
          - null
          - {ttft: 0.3, ttft_p90: 0.497, output_tokens_per_s: 1310.9}
          - {ttft: 0.271, ttft_p90: 0.499, output_tokens_per_s: 3842.4}
          - {ttft: 0.232, ttft_p90: 0.4, output_tokens_per_s: 5152.9}
          - {ttft: 0.329, ttft_p90: 0.6, output_tokens_per_s: 8082.6}
          - {ttft: 0.407, ttft_p90: 0.7, output_tokens_per_s: 8415.7}
          - {ttft: 0.37, ttft_p90: 0.609, output_tokens_per_s: 8445.1}
          - {ttft: 0.373, ttft_p90: 0.708, output_tokens_per_s: 8435.9}
          - {ttft: 2.78, ttft_p90: 2.459, output_tokens_per_s: 7443.5}
          - {ttft: 13.16, ttft_p90: 43.018, output_tokens_per_s: 8045.9}
          - {ttft: 16.941, ttft_p90: 43.515, output_tokens_per_s: 7969.6}
          - {ttft: 18.081, ttft_p90: 44.93, output_tokens_per_s: 7695.2}
          - {ttft: 19.111, ttft_p90: 46.335, output_tokens_per_s: 7455.9}
          - {ttft: 21.94, ttft_p90: 47.284, output_tokens_per_s: 7452.3}
          - {ttft: 22.327, ttft_p90: 50.108, output_tokens_per_s: 7100.7}
          - {ttft: 23.423, ttft_p90: 49.93, output_tokens_per_s: 7013.8}
          - {ttft: 24.281, ttft_p90: 50.226, output_tokens_per_s: 7247.9}
      - name: load-scorers
        stages:
          - null
          - {ttft: 0.944, ttft_p90: 1.609, output_tokens_per_s: 1274.8}
          - {ttft: 2.241, ttft_p90: 4.124, output_tokens_per_s: 3607.0}
          - {ttft: 4.013, ttft_p90: 7.002, output_tokens_per_s: 3348.4}
          - {ttft: 29.229, ttft_p90: 77.707, output_tokens_per_s: 4902.5}
          - {ttft: 28.71, ttft_p90: 72.972, output_tokens_per_s: 4785.5}
          - {ttft: 32.534, ttft_p90: 85.979, output_tokens_per_s: 4872.8}
          - {ttft: 32.831, ttft_p90: 83.806, output_tokens_per_s: 4888.7}
          - {ttft: 33.874, ttft_p90: 88.086, output_tokens_per_s: 4660.7}
          - {output_tokens_per_s: 4946.4}
          - {output_tokens_per_s: 4973.3}
          - {output_tokens_per_s: 4723.6}
          - {output_tokens_per_s: 4004.8}
          - {output_tokens_per_s: 3991.0}
          - {output_tokens_per_s: 4671.9}
          - {output_tokens_per_s: 3866.5}
          - {output_tokens_per_s: 4745.1}
      - name: precise-scorers
        stages:
          - null
          - {ttft: 0.291, ttft_p90: 0.498, output_tokens_per_s: 1219.1}
          - {ttft: 0.335, ttft_p90: 0.6, output_tokens_per_s: 3902.1}
          - {ttft: 0.249, ttft_p90: 0.4, output_tokens_per_s: 5761.1}
          - {ttft: 0.363, ttft_p90: 0.6, output_tokens_per_s: 9184.5}
          - {ttft: 0.3, ttft_p90: 0.5, output_tokens_per_s: 9382.0}
          - {ttft: 0.303, ttft_p90: 0.583, output_tokens_per_s: 9242.2}
          - {ttft: 0.296, ttft_p90: 0.509, output_tokens_per_s: 9221.8}
          - {ttft: 0.275, ttft_p90: 0.5, output_tokens_per_s: 9780.6}
          - {ttft: 0.269, ttft_p90: 0.488, output_tokens_per_s: 10270.8}
          - {ttft: 0.281, ttft_p90: 0.5, output_tokens_per_s: 10054.8}
          - {ttft: 0.293, ttft_p90: 0.589, output_tokens_per_s: 10128.7}
          - {ttft: 0.311, ttft_p90: 0.6, output_tokens_per_s: 10296.5}
          - {ttft: 0.288, ttft_p90: 0.507, output_tokens_per_s: 10284.6}
          - {ttft: 0.308, ttft_p90: 0.6, output_tokens_per_s: 10140.9}
          - {ttft: 0.319, ttft_p90: 0.6, output_tokens_per_s: 10313.9}
          - {ttft: 0.283, ttft_p90: 0.5, output_tokens_per_s: 10496.9}
