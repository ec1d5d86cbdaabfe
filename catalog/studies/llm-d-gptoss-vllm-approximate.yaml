source: llm-d-gptoss-vllm-approximate
fleet: llm-d-16-h100
published: >-
  llm-d/llm-d (Apache 2.0), the benchmark results of guides/precise-prefix-cache-routing and guides/optimized-baseline, 2026
setup: >-
  inference-perf sends a shuffled pool of prompts, each a shared prefix and a question, to sixteen H100s. Every stage starts
  at the pool's first prompt, and drains before the next. The first stage is a warm-up that is not reported. The report
  overcounts output tokens, so throughput is not compared.
assumptions:
  - The Kubernetes service picks a replica at random, though the report calls it round robin.
scenario:
  model: gpt-oss-120b
  hardware: h100-sxm
  serving: {engine: vllm, replicas: 16, tensor_parallel: 1, block_size: 64, memory_utilization: 0.95}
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
    suffix_tokens: 500
    prefix_tokens: 6000
    output_tokens: 500
  policies: [hbm]
arms:
  - {name: k8s-service, set: {serving.routing: random}}
  - {name: approximate-affinity, set: {serving.routing: {kind: llm_d_affinity}}}
studies:
  - name: llm-d-gptoss-vllm-approximate
    arms:
      - name: k8s-service
        stages:
          - null
          - {ttft: 0.176, ttft_p90: 0.198}
          - {ttft: 0.18, ttft_p90: 0.206}
          - {ttft: 0.184, ttft_p90: 0.215}
          - {ttft: 0.243, ttft_p90: 0.313}
          - {ttft: 0.245, ttft_p90: 0.296}
          - {ttft: 0.263, ttft_p90: 0.35}
          - {ttft: 0.285, ttft_p90: 0.378}
          - {ttft: 0.598, ttft_p90: 1.715}
          - {ttft: 2.588, ttft_p90: 8.06}
          - {ttft: 2.664, ttft_p90: 7.002}
          - {ttft: 3.545, ttft_p90: 8.892}
          - {ttft: 4.727, ttft_p90: 11.42}
          - {ttft: 5.238, ttft_p90: 11.336}
          - {ttft: 5.735, ttft_p90: 12.459}
          - {ttft: 5.63, ttft_p90: 12.415}
          - {ttft: 7.194, ttft_p90: 15.365}
      - name: approximate-affinity
        stages:
          - null
          - {ttft: 0.063, ttft_p90: 0.078}
          - {ttft: 0.07, ttft_p90: 0.087}
          - {ttft: 0.065, ttft_p90: 0.089}
          - {ttft: 0.086, ttft_p90: 0.097}
          - {ttft: 0.14, ttft_p90: 0.1}
          - {ttft: 0.108, ttft_p90: 0.102}
          - {ttft: 0.076, ttft_p90: 0.103}
          - {ttft: 0.086, ttft_p90: 0.107}
          - {ttft: 0.731, ttft_p90: 0.235}
          - {ttft: 1.103, ttft_p90: 3.232}
          - {ttft: 1.386, ttft_p90: 6.057}
          - {ttft: 1.535, ttft_p90: 4.088}
          - {ttft: 1.793, ttft_p90: 7.551}
          - {ttft: 2.51, ttft_p90: 11.146}
          - {ttft: 1.984, ttft_p90: 9.16}
          - {ttft: 1.711, ttft_p90: 7.063}
