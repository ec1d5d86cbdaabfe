# The figures are those of LMCache's documentation, for 51 documents that are sent twice.
studies:
  - name: documents
    scenario:
      model: llama-3.1-8b
      hardware: h100-sxm
      serving: {engine: vllm-2025, kv_capacity_tokens: 420928}
      cache: {connector: lmcache, tiers: {dram: {capacity: 66 GiB}}}
      workload:
        kind: shared_prefix
        prefixes: 51
        prefix_tokens: 10000
        output_tokens: 100
        order: cyclic
        stages: [{concurrency: 4, requests: 51}, {concurrency: 4, requests: 51}]
    arms:
      - name: hbm
        stages: [{ttft: 751 ms, duration: 24.9 s}, {ttft: 753 ms, duration: 24.6 s}]
      - name: load
        stages: [{ttft: 832 ms, duration: 26.0 s}, {ttft: 214 ms, duration: 14.6 s}]
