source: lmcache-70b-undersized
published: LMCache/LMCache issue 1741
setup: >-
  LMCache's long_doc_qa sends every document once, waits for all of them, and sends them again. The weights are dummies, and
  each document is one word repeated. The tier is smaller than the documents, so a pass in the same order never hits.
assumptions:
  - The two GH200s are the 96 GB kind, joined by NVLink at the H100's rate.
scenario:
  model: llama-3.1-70b
  hardware: {base: gh200, name: gh200, accelerators_per_node: 2, interconnect: {bandwidth: 450 GB/s}}
  serving: {engine: vllm-2025, tensor_parallel: 2}
  workload:
    kind: shared_prefix
    prefixes: 50
    prefix_tokens: 10000
    output_tokens: 100
    order: cyclic
    stages: [{concurrency: 4, requests: 50}, {concurrency: 4, requests: 50}]
  policies: [hbm]
arms:
  - {name: with, set: {policies: [load], cache: {connector: lmcache, tiers: {dram: {capacity: 120 GiB}}}}}
studies:
  - name: lmcache-70b-undersized
    arms:
      - {name: without, stages: [{ttft: 2.824, duration: 91.723}, {ttft: 2.822, duration: 91.724}]}
      - {name: with, stages: [{ttft: 2.856, duration: 92.686}, {ttft: 2.856, duration: 92.614}]}
