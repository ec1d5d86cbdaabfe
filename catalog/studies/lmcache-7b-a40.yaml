source: lmcache-7b-a40
published: LMCache's documentation, the page on Mistral 7B, October 2025
setup: >-
  LMCache's long_doc_qa sends every document once, waits for all of them, and sends them again. The weights are dummies, and
  each document is one word repeated.
assumptions:
  - vLLM has the defaults of that month, and the KV capacity that follows from them.
scenario:
  model: {base: mistral-7b, sliding_window: null}
  hardware: a40
  serving: {engine: vllm-2025}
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
studies:
  - name: lmcache-7b-a40
    arms:
      - {name: without, stages: [{ttft: 2.479, duration: 118.52}, {ttft: 2.518, duration: 119.677}]}
      - {name: with, stages: [{ttft: 2.616, duration: 122.226}, {ttft: 0.322, duration: 48.761}]}
