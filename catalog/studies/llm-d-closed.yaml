source: llm-d-closed
fleet: llm-d-16-h100
published: llm-d/llm-d (Apache 2.0), guides/tiered-prefix-cache/cpu, November 2025
setup: >-
  inference-perf sends a shuffled pool of prompts, each a shared prefix and a question, to sixteen H100s. Every stage starts
  at the pool's first prompt, and drains before the next. There are 45 clients.
assumptions:
  - The pool is sent twice, and the second time is reported.
  - The router's two prefix scorers count as one, with the index of 2025. The arm without a tier has the same router.
  - The host tier is 172 GB, as its 41,000 blocks imply, and not the stated 100. LMCache has 100 GiB for each rank.
  - Where a mean TTFT lies above its 90th percentile, the percentile is compared.
scenario:
  model: qwen3-32b
  hardware: h100-sxm
  serving:
    engine: vllm-2025
    replicas: 8
    tensor_parallel: 2
    block_size: 16
    kv_capacity_tokens: 148336
    routing: {kind: llm_d, prefix: 2, queue: 2, kv: 2, match_tokens: 4096, index_tokens: 500000}
  workload:
    kind: shared_prefix
    order: shuffled
    stages: [{concurrency: 45, requests: 450}, {concurrency: 45, requests: 450}]
    prefixes: 45
    prompts_per_prefix: 10
    suffix_tokens: 256
    prefix_tokens: 30000
    output_tokens: 1024
  policies: [hbm]
arms:
  - {name: OffloadingConnector, set: {policies: [load], cache: {connector: vllm, tiers: {dram: {capacity: 172 GB}}}}}
  - {name: LMCacheConnectorV1, set: {policies: [load], cache: {connector: lmcache, tiers: {dram: {capacity: 200 GiB}}}}}
studies:
  - name: llm-d-closed/30k
    arms:
      - {name: none, stages: [null, {ttft: 9.0, output_tokens_per_s: 1261.5}]}
      - {name: OffloadingConnector, stages: [null, {ttft: 6.7, output_tokens_per_s: 1530.5}]}
      - {name: LMCacheConnectorV1, stages: [null, {ttft: 6.5, output_tokens_per_s: 1535.7}]}
  - name: llm-d-closed/8k
    set: {workload.prefix_tokens: 8000}
    arms:
      - {name: none, stages: [null, {ttft_p90: 0.09, output_tokens_per_s: 2580.9}]}
      - {name: OffloadingConnector, stages: [null, {ttft_p90: 0.11, output_tokens_per_s: 2541.5}]}
      - {name: LMCacheConnectorV1, stages: [null, {ttft_p90: 0.1, output_tokens_per_s: 2512.8}]}
