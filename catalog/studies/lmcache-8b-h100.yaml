source: lmcache-8b-h100
published: LMCache/LMCache PR 1534, September 2025
setup: >-
  LMCache's long_doc_qa sends every document once, waits for all of them, and sends them again. The weights are dummies, and
  each document is one word repeated.
assumptions:
  - The accelerator is an H100. The report names none, and its KV capacity needs 80 GB.
  - vLLM and LMCache have the defaults of that month.
scenario:
  model: llama-3.1-8b
  hardware: h100-sxm
  serving: {engine: vllm-2025, kv_capacity_tokens: 420928}
  workload:
    kind: shared_prefix
    prefixes: 51
    prefix_tokens: 10000
    output_tokens: 100
    order: cyclic
    stages: [{concurrency: 4, requests: 51}, {concurrency: 4, requests: 51}]
  policies: [hbm]
arms:
  - {name: with, set: {policies: [load], cache: {connector: lmcache, tiers: {dram: {capacity: 66 GiB}}}}}
studies:
  - name: lmcache-8b-h100
    arms:
      - {name: without, stages: [{ttft: 0.751, duration: 24.915}, {ttft: 0.753, duration: 24.628}]}
      - {name: with, stages: [{ttft: 0.832, duration: 26.027}, {ttft: 0.214, duration: 14.564}]}
