source: one-at-a-time-4b
published: pegainfer-project/pegainfer PR 316, June 2026
setup: >-
  Prompts are sent twice, one at a time, to an engine that reuses nothing in HBM. Here two prompts take turns in a KV memory
  that holds one.
assumptions:
  - The engine is its authors' own, and is run as vLLM. Its connector stands as `ideal`, at the rate that it logged.
  - The RTX 5070 Ti is not in the catalog. It has the RTX 4090's constants, and NVIDIA's figures.
  - An answer has four tokens.
scenario:
  model: {base: qwen3-8b, tied_embeddings: true, hidden_size: 2560, intermediate_size: 9728}
  hardware: {base: rtx-4090, name: rtx-4090, flops: {bf16: 87.9 TFLOP/s}, hbm: {capacity: 15.5 GiB, bandwidth: 896 GB/s}}
  serving: {engine: vllm-2025, kv_capacity_tokens: 2064}
  workload:
    kind: shared_prefix
    prefixes: 2
    order: cyclic
    stages: [{concurrency: 1, requests: 2}, {concurrency: 1, requests: 2}]
    prefix_tokens: 2048
    suffix_tokens: 0
    output_tokens: 4
  policies: [hbm]
arms:
  - {name: without, set: {policies: [recompute]}}
  - {name: with, set: {policies: [load], cache: {connector: ideal, tiers: {dram: {capacity: 30 GiB, read_bandwidth: 15 GB/s}}}}}
studies:
  - name: one-at-a-time-4b
    arms:
      - {name: without, stages: [null, {ttft: 0.1952}]}
      - {name: with, stages: [null, {ttft: 0.0406}]}
