source: llm-d-qwen-vllm-affinity
fleet: llm-d-16-h100
published: >-
  llm-d/llm-d (Apache 2.0), the benchmark results of guides/precise-prefix-cache-routing and guides/optimized-baseline, 2026
setup: >-
  inference-perf sends a shuffled pool of prompts, each a shared prefix and a question, to sixteen H100s. Every stage starts
  at the pool's first prompt, and drains before the next. The first stage is a warm-up that is not reported.
assumptions:
  - The Kubernetes service picks a replica at random, though the report calls it round robin.
scenario:
  model: qwen3-32b
  hardware: h100-sxm
  serving: {engine: vllm, replicas: 8, tensor_parallel: 2, block_size: 64, memory_utilization: 0.95}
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
  - name: llm-d-qwen-vllm-affinity
    arms:
      - name: k8s-service
        stages:
          - null
          - {ttft_p90: 0.51, output_tokens_per_s: 1442.0}
          - {ttft_p90: 0.94, output_tokens_per_s: 4386.0}
          - {ttft_p90: 1.52, output_tokens_per_s: 4476.0}
          - {ttft_p90: 34.94, output_tokens_per_s: 6339.0}
          - {ttft_p90: 39.57, output_tokens_per_s: 5872.0}
          - {ttft_p90: 41.1, output_tokens_per_s: 5919.0}
          - {ttft_p90: 43.9, output_tokens_per_s: 5931.0}
          - {ttft_p90: 43.77, output_tokens_per_s: 5981.0}
          - {ttft_p90: 127.31, output_tokens_per_s: 6762.0}
          - {ttft_p90: 130.69, output_tokens_per_s: 6734.0}
          - {ttft_p90: 131.05, output_tokens_per_s: 6846.0}
          - {ttft_p90: 131.12, output_tokens_per_s: 6512.0}
          - {ttft_p90: 132.82, output_tokens_per_s: 6392.0}
          - {ttft_p90: 134.78, output_tokens_per_s: 6986.0}
          - {ttft_p90: 136.22, output_tokens_per_s: 6624.0}
          - {ttft_p90: 135.55, output_tokens_per_s: 6589.0}
      - name: precise-affinity
        stages:
          - null
          - {ttft_p90: 0.18, output_tokens_per_s: 2035.0}
          - {ttft_p90: 0.19, output_tokens_per_s: 5215.0}
          - {ttft_p90: 0.21, output_tokens_per_s: 7132.0}
          - {ttft_p90: 0.3, output_tokens_per_s: 10907.0}
          - {ttft_p90: 0.19, output_tokens_per_s: 11403.0}
          - {ttft_p90: 0.19, output_tokens_per_s: 11856.0}
          - {ttft_p90: 0.19, output_tokens_per_s: 12292.0}
          - {ttft_p90: 0.19, output_tokens_per_s: 12871.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14817.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14892.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14545.0}
          - {ttft_p90: 0.25, output_tokens_per_s: 14428.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14583.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14518.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14329.0}
          - {ttft_p90: 0.26, output_tokens_per_s: 14545.0}
