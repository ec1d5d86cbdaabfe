source: lmcache-70b-lustre
published: llm-d/llm-d (Apache 2.0), PR 1020, guides/tiered-prefix-cache/storage
setup: >-
  Four replicas on four H100s each serve 20 clients from a cold start. Both arms have a small host tier, and one has Lustre as
  LMCache's local disk, so that a replica finds only what it wrote itself.
assumptions:
  - >-
    Lustre's rate is not reported. It is taken as 1 GB/s for each TiB of the volume, and loads of different replicas seldom
    meet.
  - >-
    The router has llm-d's default weights, and an index that covers the tiers, since the guide deploys LMCache with the tiered
    prefix scoring of its guide to CPU offloading.
scenario:
  model: llama-3.1-70b
  hardware: h100-sxm
  serving: {engine: vllm-2025, replicas: 4, tensor_parallel: 4, kv_capacity_tokens: 172288, routing: {kind: llm_d, tier_index: true}}
  workload:
    kind: shared_prefix
    prefix_tokens: 50000
    requests: 2700
    concurrency: 20
    prefixes: 50
    prompts_per_prefix: 50
    order: shuffled
    suffix_tokens: 256
    output_tokens: 1024
  policies: [hbm]
arms:
  - {name: without, set: {policies: [load], cache: {connector: lmcache, tiers: {dram: {capacity: 80 GiB}}}}}
  - name: with
    set:
      policies: [load]
      cache:
        connector: lmcache
        tiers: {dram: {capacity: 80 GiB}, lustre: {medium: remote, scope: replica, capacity: 4480 GiB, read_bandwidth: 17.6 GB/s}}
studies:
  - name: lmcache-70b-lustre/50k
    arms:
      - {name: without, measured: {ttft: 25.38, output_tokens_per_s: 354}}
      - {name: with, measured: {ttft: 20.12, output_tokens_per_s: 435}}
  - name: lmcache-70b-lustre/70k
    set: {workload.prefix_tokens: 70000}
    arms:
      - {name: without, measured: {ttft: 58.02, output_tokens_per_s: 226.65}}
      - {name: with, measured: {ttft: 45, output_tokens_per_s: 291}}
