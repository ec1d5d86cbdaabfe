source: hicache-8b-overlap
published: the repository hicache-experiments, docs/experiments of 31 October and 1 November 2026
setup: >-
  One request at a time finds its prefix nowhere, or only in host memory. The times are medians, taken inside the server. Here
  two prompts take turns in a KV memory that holds one.
assumptions:
  - The RTX 6000 Ada is not in the catalog. It has the L40S's chip, and its own memory by NVIDIA's data sheet.
scenario:
  model: qwen3-8b
  hardware: {base: l40s, name: l40s, hbm: {capacity: 47.5 GiB, bandwidth: 960 GB/s}}
  serving: {engine: sglang, max_num_batched_tokens: 4096, kv_capacity_tokens: 32800, prompts: in_process}
  workload:
    kind: shared_prefix
    prefixes: 2
    order: cyclic
    stages: [{concurrency: 1, requests: 2}, {concurrency: 1, requests: 2}]
    prefix_tokens: 32768
    suffix_tokens: 32
    output_tokens: 1
  policies: [hbm]
arms:
  - {name: cold, set: {policies: [recompute]}}
  - {name: host, set: {policies: [load], cache: {connector: hicache, tiers: {dram: {capacity: 64 GB}}}}}
studies:
  - name: hicache-8b-overlap/32768+32
    arms:
      - {name: cold, stages: [null, {ttft: 6.48542}]}
      - {name: host, stages: [null, {ttft: 0.19242}]}
  - name: hicache-8b-overlap/32768+128
    set: {serving.kv_capacity_tokens: 32896, workload.suffix_tokens: 128}
    arms:
      - {name: cold, stages: [null, {ttft: 6.49216}]}
      - {name: host, stages: [null, {ttft: 0.18977}]}
  - name: hicache-8b-overlap/32768+512
    set: {serving.kv_capacity_tokens: 33280, workload.suffix_tokens: 512}
    arms:
      - {name: cold, stages: [null, {ttft: 6.60106}]}
      - {name: host, stages: [null, {ttft: 0.19323}]}
  - name: hicache-8b-overlap/32768+2048
    set: {serving.kv_capacity_tokens: 34816, workload.suffix_tokens: 2048}
    arms:
      - {name: cold, stages: [null, {ttft: 7.01402}]}
      - {name: host, stages: [null, {ttft: 0.54546}]}
  - name: hicache-8b-overlap/8192+128
    set: {serving.kv_capacity_tokens: 8320, workload.prefix_tokens: 8192, workload.suffix_tokens: 128}
    arms:
      - {name: cold, stages: [null, {ttft: 1.18658}]}
      - {name: host, stages: [null, {ttft: 0.05343}]}
  - name: hicache-8b-overlap/65536+128
    set: {serving.kv_capacity_tokens: 65664, workload.prefix_tokens: 65536, workload.suffix_tokens: 128}
    arms:
      - {name: cold, stages: [null, {ttft: 16.8226}]}
      - {name: host, stages: [null, {ttft: 0.38661}]}
  - name: hicache-8b-overlap/98304+128
    set: {serving.kv_capacity_tokens: 98432, workload.prefix_tokens: 98304, workload.suffix_tokens: 128}
    arms:
      - {name: cold, stages: [null, {ttft: 31.3372}]}
      - {name: host, stages: [null, {ttft: 0.57292}]}
  - name: hicache-8b-overlap/131072+128
    set: {serving.kv_capacity_tokens: 131200, workload.prefix_tokens: 131072, workload.suffix_tokens: 128}
    arms:
      - {name: cold, stages: [null, {ttft: 49.9907}]}
      - {name: host, stages: [null, {ttft: 0.75799}]}
