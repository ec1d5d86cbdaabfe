source: llm-d-qwen-sglang-approximate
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
  - {name: approximate-affinity, set: {serving.routing: {kind: llm_d_affinity}}}
studies:
  - name: llm-d-qwen-sglang-approximate
    arms:
      - name: k8s-service
        stages:
          - null
          - {ttft_p90: 0.867, output_tokens_per_s: 1647.0}
          - {ttft_p90: 1.656, output_tokens_per_s: 4644.0}
          - {ttft_p90: 1.396, output_tokens_per_s: 5740.0}
          - {ttft_p90: 33.849, output_tokens_per_s: 6018.0}
          - {ttft_p90: 35.845, output_tokens_per_s: 5843.0}
          - {ttft_p90: 39.469, output_tokens_per_s: 5906.0}
          - {ttft_p90: 43.176, output_tokens_per_s: 5831.0}
          - {ttft_p90: 47.802, output_tokens_per_s: 5746.0}
          - {ttft_p90: 119.486, output_tokens_per_s: 6629.0}
          - {ttft_p90: 151.379, output_tokens_per_s: 6828.0}
          - {ttft_p90: 125.039, output_tokens_per_s: 6686.0}
          - {ttft_p90: 126.431, output_tokens_per_s: 6285.0}
          - {ttft_p90: 131.208, output_tokens_per_s: 6488.0}
          - {ttft_p90: 129.79, output_tokens_per_s: 5855.0}
          - {ttft_p90: 129.604, output_tokens_per_s: 5769.0}
          - {ttft_p90: 172.69, output_tokens_per_s: 5642.0}
      - name: approximate-affinity
        stages:
          - null
          - {ttft_p90: 0.148, output_tokens_per_s: 1536.0}
          - {ttft_p90: 0.161, output_tokens_per_s: 4838.0}
          - {ttft_p90: 0.173, output_tokens_per_s: 7056.0}
          - {ttft_p90: 0.244, output_tokens_per_s: 11077.0}
          - {ttft_p90: 0.152, output_tokens_per_s: 11693.0}
          - {ttft_p90: 0.157, output_tokens_per_s: 12063.0}
          - {ttft_p90: 0.161, output_tokens_per_s: 12675.0}
          - {ttft_p90: 0.156, output_tokens_per_s: 13066.0}
          - {ttft_p90: 0.303, output_tokens_per_s: 14463.0}
          - {ttft_p90: 0.222, output_tokens_per_s: 14399.0}
          - {ttft_p90: 0.236, output_tokens_per_s: 14561.0}
          - {ttft_p90: 0.212, output_tokens_per_s: 14493.0}
          - {ttft_p90: 0.217, output_tokens_per_s: 14578.0}
          - {ttft_p90: 0.231, output_tokens_per_s: 14711.0}
          - {ttft_p90: 0.413, output_tokens_per_s: 14954.0}
          - {ttft_p90: 0.437, output_tokens_per_s: 14839.0}
