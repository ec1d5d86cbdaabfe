source: llm-d-open-gptoss-vllm
fleet: llm-d-16-h100
published: llm-d/llm-d (Apache 2.0), guides/tiered-prefix-cache/benchmark-results, June 2026
setup: >-
  inference-perf sends a shuffled pool of prompts, each a shared prefix and a question, to sixteen H100s. Every stage starts
  at the pool's first prompt, and drains before the next. The report overcounts output tokens, so throughput is not compared.
assumptions:
  - The router's two prefix scorers count as one. The arm without a tier has the same router.
scenario:
  model: gpt-oss-120b
  hardware: h100-sxm
  serving:
    engine: vllm
    replicas: 16
    tensor_parallel: 1
    block_size: 128
    max_num_seqs: 512
    memory_utilization: 0.92
    routing: {kind: llm_d, prefix: 2, queue: 1, kv: 1, no_hit: 1, tier_index: true}
  workload:
    kind: shared_prefix
    order: shuffled
    stages:
      - {rate: 5, duration: 60}
      - {rate: 10, duration: 60}
      - {rate: 15, duration: 60}
      - {rate: 20, duration: 60}
      - {rate: 25, duration: 60}
      - {rate: 30, duration: 60}
      - {rate: 35, duration: 60}
      - {rate: 40, duration: 60}
    prefixes: 250
    prompts_per_prefix: 5
    suffix_tokens: 256
    prefix_tokens: 16000
    output_tokens: 256
  policies: [hbm]
arms:
  - {name: OffloadingConnector, set: {policies: [load], cache: {connector: vllm, tiers: {dram: {capacity: 100 GiB}}}}}
studies:
  - name: llm-d-open-gptoss-vllm
    arms:
      - name: none
        stages:
          - {ttft: 0.45}
          - {ttft: 0.44}
          - {ttft: 0.45}
          - {ttft: 0.73}
          - {ttft: 6.16}
          - {ttft: 14.07}
          - {ttft: 18.44}
          - {ttft: 24.78}
      - name: OffloadingConnector
        stages: [{ttft: 0.43}, {ttft: 0.37}, {ttft: 0.35}, {ttft: 0.32}, {ttft: 0.34}, {ttft: 0.33}, {ttft: 0.5}, {ttft: 4.24}]
