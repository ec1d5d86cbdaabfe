source: llm-d-qwen-vllm-scorers
fleet: llm-d-16-h100
published: >-
  llm-d/llm-d (Apache 2.0), the benchmark results of guides/precise-prefix-cache-routing and guides/optimized-baseline, 2026
setup: >-
  inference-perf sends a shuffled pool of prompts, each a shared prefix and a question, to sixteen H100s. Every stage starts
  at the pool's first prompt, and drains before the next. The first stage is a warm-up that is not reported.
assumptions:
  - The Kubernetes service picks a replica at random, though the report calls it round robin.
  - The approximate scorers have the weights of the precise ones.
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
  - {name: approximate-scorers, set: {serving.routing: {kind: llm_d, no_hit: 2}}}
  - {name: precise-scorers, set: {serving.routing: {kind: llm_d, index: precise, no_hit: 2}}}
studies:
  - name: llm-d-qwen-vllm-scorers
    arms:
      - name: k8s-service
        stages:
          - null
          - {ttft: 0.415, ttft_p90: 0.522, output_tokens_per_s: 1797.0}
          - {ttft: 0.63, ttft_p90: 1.014, output_tokens_per_s: 4215.0}
          - {ttft: 0.881, ttft_p90: 1.593, output_tokens_per_s: 5381.0}
          - {ttft: 18.103, ttft_p90: 35.344, output_tokens_per_s: 6205.0}
          - {ttft: 20.171, ttft_p90: 39.436, output_tokens_per_s: 5517.0}
          - {ttft: 21.842, ttft_p90: 42.813, output_tokens_per_s: 5965.0}
          - {ttft: 24.597, ttft_p90: 46.036, output_tokens_per_s: 5702.0}
          - {ttft: 24.162, ttft_p90: 45.19, output_tokens_per_s: 5890.0}
          - {ttft: 68.673, ttft_p90: 126.238, output_tokens_per_s: 6336.0}
          - {ttft: 72.429, ttft_p90: 130.275, output_tokens_per_s: 6588.0}
          - {ttft: 70.084, ttft_p90: 129.81, output_tokens_per_s: 6459.0}
          - {ttft: 70.659, ttft_p90: 133.718, output_tokens_per_s: 6265.0}
          - {ttft: 74.326, ttft_p90: 134.981, output_tokens_per_s: 6303.0}
          - {ttft: 72.564, ttft_p90: 134.034, output_tokens_per_s: 6290.0}
          - {ttft: 72.329, ttft_p90: 135.023, output_tokens_per_s: 6089.0}
          - {ttft: 75.586, ttft_p90: 138.663, output_tokens_per_s: 6551.0}
      - name: approximate-scorers
        stages:
          - null
          - {ttft: 0.133, ttft_p90: 0.162, output_tokens_per_s: 1777.0}
          - {ttft: 0.125, ttft_p90: 0.172, output_tokens_per_s: 5066.0}
          - {ttft: 0.122, ttft_p90: 0.187, output_tokens_per_s: 7053.0}
          - {ttft: 0.174, ttft_p90: 0.283, output_tokens_per_s: 11688.0}
          - {ttft: 0.116, ttft_p90: 0.148, output_tokens_per_s: 12436.0}
          - {ttft: 0.116, ttft_p90: 0.146, output_tokens_per_s: 12501.0}
          - {ttft: 0.117, ttft_p90: 0.148, output_tokens_per_s: 13862.0}
          - {ttft: 0.117, ttft_p90: 0.15, output_tokens_per_s: 14026.0}
          - {ttft: 0.153, ttft_p90: 0.216, output_tokens_per_s: 16041.0}
          - {ttft: 0.254, ttft_p90: 0.218, output_tokens_per_s: 16339.0}
          - {ttft: 0.154, ttft_p90: 0.22, output_tokens_per_s: 16665.0}
          - {ttft: 0.151, ttft_p90: 0.209, output_tokens_per_s: 16126.0}
          - {ttft: 0.152, ttft_p90: 0.219, output_tokens_per_s: 16474.0}
          - {ttft: 0.153, ttft_p90: 0.215, output_tokens_per_s: 16854.0}
          - {ttft: 0.153, ttft_p90: 0.217, output_tokens_per_s: 16641.0}
          - {ttft: 0.154, ttft_p90: 0.217, output_tokens_per_s: 17064.0}
      - name: precise-scorers
        stages:
          - null
          - {ttft: 0.155, ttft_p90: 0.187, output_tokens_per_s: 1707.0}
          - {ttft: 0.15, ttft_p90: 0.199, output_tokens_per_s: 4904.0}
          - {ttft: 0.155, ttft_p90: 0.225, output_tokens_per_s: 6887.0}
          - {ttft: 0.206, ttft_p90: 0.32, output_tokens_per_s: 11224.0}
          - {ttft: 0.152, ttft_p90: 0.191, output_tokens_per_s: 11980.0}
          - {ttft: 0.158, ttft_p90: 0.2, output_tokens_per_s: 12548.0}
          - {ttft: 0.155, ttft_p90: 0.193, output_tokens_per_s: 13507.0}
          - {ttft: 0.157, ttft_p90: 0.202, output_tokens_per_s: 13803.0}
          - {ttft: 0.494, ttft_p90: 0.272, output_tokens_per_s: 15593.0}
          - {ttft: 0.422, ttft_p90: 0.265, output_tokens_per_s: 15612.0}
          - {ttft: 0.257, ttft_p90: 0.273, output_tokens_per_s: 15462.0}
          - {ttft: 0.2, ttft_p90: 0.267, output_tokens_per_s: 15607.0}
          - {ttft: 0.208, ttft_p90: 0.279, output_tokens_per_s: 15728.0}
          - {ttft: 0.199, ttft_p90: 0.272, output_tokens_per_s: 15612.0}
          - {ttft: 0.211, ttft_p90: 0.293, output_tokens_per_s: 15667.0}
          - {ttft: 0.214, ttft_p90: 0.3, output_tokens_per_s: 15733.0}
