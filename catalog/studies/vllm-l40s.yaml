source: vllm-l40s
published: vllm-project/vllm issue 44294, and the reporter's llm-d-kvcache-offload-eval at 38330c1e
setup: >-
  GuideLLM holds 50 conversations of five turns, each on one of 100 prefixes, for two minutes. The engine is vLLM 0.19 on two
  cards without NVLink. The report's arm on a file system gives no rate, and is left out, as are its patched builds.
assumptions:
  - The server started cold.
  - The tier sizes are those of the reporter's scripts for earlier releases.
tiers_not_fitted: The connector of vLLM 0.19 had faults that later releases lack, and that are not modelled.
scenario:
  model: qwen3-8b
  hardware: l40s
  serving: {engine: vllm-2025, tensor_parallel: 2, kv_capacity_tokens: 390704}
  workload:
    kind: chat
    system_prompts: 100
    system_tokens: 10000
    turns: 5
    user_tokens: 128
    output_tokens: 128
    stages: [{concurrency: 50, duration: 120}]
  policies: [hbm]
arms:
  - {name: with, set: {policies: [load], cache: {connector: vllm, tiers: {dram: {capacity: 57616986275 B}}}}}
  - {name: lmcache_host, set: {policies: [load], cache: {connector: lmcache, tiers: {dram: {capacity: 57616986275 B}}}}}
studies:
  - name: vllm-l40s/8b
    arms:
      - {name: without, stages: [{ttft: 5.954}]}
      - {name: with, stages: [{ttft: 11.463}]}
      - {name: lmcache_host, stages: [{ttft: 8.88}]}
  - name: vllm-l40s/0.6b
    set:
      model: {base: qwen3-8b, tied_embeddings: true, layers: 28, hidden_size: 1024, attention_heads: 16, intermediate_size: 3072}
      serving.kv_capacity_tokens: 635200
      serving.memory_utilization: 0.9
    arms:
      - {name: without, stages: [{ttft: 1.183}]}
      - {name: with, set: {cache.tiers.dram.capacity: 72842645340 B}, stages: [{ttft: 1.147}]}
  - name: vllm-l40s/0.6b-pressed
    set:
      model: {base: qwen3-8b, tied_embeddings: true, layers: 28, hidden_size: 1024, attention_heads: 16, intermediate_size: 3072}
      serving.kv_capacity_tokens: null
      serving.memory_utilization: 0.55
    arms:
      - {name: without, stages: [{ttft: 3.293}]}
      - {name: with, set: {cache.tiers.dram.capacity: 72842645340 B}, stages: [{ttft: 1.754}]}
  - name: vllm-l40s/8b-pressed
    set: {serving.kv_capacity_tokens: null, serving.memory_utilization: 0.65}
    arms:
      - {name: without, stages: [{ttft: 24.238}]}
      - {name: with, stages: [{ttft: 27.534}]}
  - name: vllm-l40s/14b
    set: {model: qwen3-14b, serving.kv_capacity_tokens: 269712, serving.memory_utilization: 0.9}
    arms:
      - {name: without, stages: [{ttft: 40.431}]}
      - {name: with, set: {cache.tiers.dram.capacity: 44195213475 B}, stages: [{ttft: 38.116}]}
  - name: vllm-l40s/14b-pressed
    set: {model: qwen3-14b, serving.kv_capacity_tokens: null, serving.memory_utilization: 0.7}
    arms:
      - {name: without, stages: [{ttft: 41.047}]}
      - {name: with, set: {cache.tiers.dram.capacity: 44195213475 B}, stages: [{ttft: 40.768}]}
