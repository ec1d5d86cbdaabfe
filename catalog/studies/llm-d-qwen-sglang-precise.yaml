source: llm-d-qwen-sglang-precise
fleet: llm-d-16-h100
published: >-
  llm-d/llm-d (Apache 2.0), the benchmark results of guides/precise-prefix-cache-routing and guides/optimized-baseline, 2026
setup: >-
  inference-perf sends a shuffled pool of prompts, each a shared prefix and a question, to sixteen H100s. Every stage starts
  at the pool's first prompt, and drains before the next. The first stage is a warm-up that is not reported.
assumptions:
  - The Kubernetes service picks a replica at random, though the report calls it round robin.
  - The memory fraction is that of the guide's manifest.
scenario:
  model: qwen3-32b
  hardware: h100-sxm
  serving: {engine: sglang, replicas: 8, tensor_parallel: 2, block_size: 64, memory_utilization: 0.9}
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
  - {name: k8s-service, set: {serving.routing: random}}
  - {name: precise-affinity, set: {serving.routing: {kind: llm_d_affinity, index: precise}}}
studies:
  - name: llm-d-qwen-sglang-precise
    arms:
      - name: k8s-service
        stages:
          - null
          - {ttft_p90: 0.66, output_tokens_per_s: 1752.0}
          - {ttft_p90: 1.35, output_tokens_per_s: 4241.0}
          - {ttft_p90: 1.85, output_tokens_per_s: 5486.0}
          - {ttft_p90: 45.54, output_tokens_per_s: 6065.0}
          - {ttft_p90: 36.1, output_tokens_per_s: 6198.0}
          - {ttft_p90: 64.75, output_tokens_per_s: 5778.0}
          - {ttft_p90: 43.2, output_tokens_per_s: 5962.0}
          - {ttft_p90: 43.59, output_tokens_per_s: 5888.0}
          - {ttft_p90: 150.33, output_tokens_per_s: 6101.0}
          - {ttft_p90: 151.83, output_tokens_per_s: 6884.0}
          - {ttft_p90: 123.51, output_tokens_per_s: 6632.0}
          - {ttft_p90: 124.62, output_tokens_per_s: 6729.0}
          - {ttft_p90: 126.51, output_tokens_per_s: 6024.0}
          - {ttft_p90: 131.06, output_tokens_per_s: 5742.0}
          - {ttft_p90: 129.14, output_tokens_per_s: 6621.0}
          - {ttft_p90: 132.91, output_tokens_per_s: 6578.0}
      - name: precise-affinity
        stages:
          - null
          - {ttft_p90: 0.19, output_tokens_per_s: 1634.0}
          - {ttft_p90: 0.2, output_tokens_per_s: 4850.0}
          - {ttft_p90: 0.2, output_tokens_per_s: 6828.0}
          - {ttft_p90: 0.27, output_tokens_per_s: 10872.0}
          - {ttft_p90: 0.18, output_tokens_per_s: 11402.0}
          - {ttft_p90: 0.19, output_tokens_per_s: 12248.0}
          - {ttft_p90: 0.2, output_tokens_per_s: 12850.0}
          - {ttft_p90: 0.18, output_tokens_per_s: 13224.0}
          - {ttft_p90: 0.41, output_tokens_per_s: 15532.0}
          - {ttft_p90: 0.69, output_tokens_per_s: 14798.0}
          - {ttft_p90: 0.33, output_tokens_per_s: 14817.0}
          - {ttft_p90: 0.24, output_tokens_per_s: 15417.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14937.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14914.0}
          - {ttft_p90: 0.22, output_tokens_per_s: 14838.0}
          - {ttft_p90: 0.27, output_tokens_per_s: 14992.0}
