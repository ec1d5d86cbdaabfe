source: lmcache-8b-a100
published: deepjavalibrary/djl-serving, serving/docs/lmcache_performance.md at d21927c4
setup: >-
  LMCache's long_doc_qa sends every document once, waits for all of them, and sends them again. The weights are dummies, and
  each document is one word repeated. Only the second pass is reported.
assumptions:
  - The page gives only the number and length of the documents. The rest is LMCache's usual recipe.
  - The drives are not named. They are taken to be one accelerator's share of the profile's.
scenario:
  model: qwen3-8b
  hardware: a100-80gb
  serving: {engine: vllm-2025, max_num_seqs: 256, max_num_batched_tokens: 2048}
  workload:
    kind: shared_prefix
    prefixes: 46
    prefix_tokens: 10000
    output_tokens: 100
    order: cyclic
    stages: [{concurrency: 4, requests: 46}, {concurrency: 4, requests: 46}]
  policies: [hbm]
arms:
  - {name: with, set: {policies: [load], cache: {connector: lmcache, tiers: {dram: {capacity: 66 GiB}}}}}
  - {name: with_nvme, set: {policies: [load], cache: {connector: lmcache, tiers: {nvme: {capacity: 66 GiB}}}}}
studies:
  - name: lmcache-8b-a100
    arms:
      - {name: without, stages: [null, {ttft: 1.161, duration: 52.978}]}
      - {name: with, stages: [null, {ttft: 0.438, duration: 24.274}]}
      - {name: with_nvme, stages: [null, {ttft: 0.731}]}
