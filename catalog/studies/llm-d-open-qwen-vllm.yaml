source: llm-d-open-qwen-vllm
fleet: llm-d-16-h100
published: llm-d/llm-d (Apache 2.0), guides/tiered-prefix-cache/benchmark-results, June 2026
setup: >-
  inference-perf sends a shuffled pool of prompts, each a shared prefix and a question, to sixteen H100s. Every stage starts
  at the pool's first prompt, and drains before the next.
assumptions:
  - The router's two prefix scorers count as one. The arm without a tier has the same router.
scenario:
  model: qwen3-32b
  hardware: h100-sxm
  serving:
    engine: vllm
    replicas: 8
    tensor_parallel: 2
    block_size: 16
    kv_capacity_tokens: 298000
    routing: {kind: llm_d, prefix: 2, queue: 1, kv: 1, no_hit: 1, tier_index: true}
  workload:
    kind: shared_prefix
    order: shuffled
    stages: [{rate: 5, duration: 60}, {rate: 10, duration: 60}, {rate: 20, duration: 60}, {rate: 40, duration: 60}]
    prefixes: 250
    prompts_per_prefix: 5
    suffix_tokens: 256
    prefix_tokens: 16000
    output_tokens: 256
  policies: [hbm]
arms:
  - {name: OffloadingConnector, set: {policies: [load], cache: {connector: vllm, tiers: {dram: {capacity: 200 GiB}}}}}
studies:
  - name: llm-d-open-qwen-vllm
    arms:
      - name: none
        stages:
          - {ttft: 1.62, output_tokens_per_s: 1157.2}
          - {ttft: 8.08, output_tokens_per_s: 1897.5}
          - {ttft: 43.67, output_tokens_per_s: 1777.7}
          - {ttft: 115.57, output_tokens_per_s: 1792.9}
      - name: OffloadingConnector
        stages:
          - {ttft: 1.17, output_tokens_per_s: 1285.0}
          - {ttft: 0.41, output_tokens_per_s: 2589.6}
          - {ttft: 0.89, output_tokens_per_s: 4662.8}
          - {ttft: 25.38, output_tokens_per_s: 5135.1}
