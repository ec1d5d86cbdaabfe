source: hicache-8b-a100-ssd
published: kvcache-ai/Mooncake, docs/source/performance/mooncake/ssd-offload-benchmark-results.md at 3b5a59413
setup: >-
  SGLang's multi-turn benchmark runs in rounds, on Triton's attention kernels. The tenth round was past the model's context.
  TTFTs are read off the report's chart.
assumptions:
  - The KV capacity is not logged. The host tier is twice the 16.5 GiB that the ledger gave.
  - Mooncake's pool has the rate of one 200 Gb/s link, and its drives that of their data sheet.
scenario:
  model: qwen3-8b
  hardware: a100-40gb
  serving: {engine: sglang, block_size: 64}
  workload:
    kind: chat
    conversations: 20
    turns: 9
    user_tokens: 4096
    output_tokens: 1
    lockstep: true
    max_in_flight: 4
    rate: 16
  policies: [hbm]
arms:
  - {name: l2, set: {policies: [load], cache: {connector: hicache, tiers: {dram: {capacity: 33 GiB}}}}}
  - name: mooncake
    set:
      policies: [load]
      cache:
        connector: hicache
        tiers: {dram: {capacity: 33 GiB}, pool: {medium: remote, capacity: 80 GB, read_bandwidth: 25 GB/s}}
      cache.connector.staging_timeout: unlimited
  - name: ssd
    set:
      policies: [load]
      cache:
        connector: hicache
        tiers:
          dram: {capacity: 33 GiB}
          pool: {medium: remote, capacity: 80 GB, read_bandwidth: 25 GB/s}
          nvme: {capacity: 14 TB, read_bandwidth: 27 GB/s, write_bandwidth: 15 GB/s, stored_as: objects}
      cache.connector.staging_timeout: unlimited
studies:
  - name: hicache-8b-a100-ssd
    arms:
      - name: without
        stages:
          - {ttft: 1.2}
          - {ttft: 2.6}
          - {ttft: 5.1}
          - {ttft: 6.7}
          - {ttft: 10.4}
          - {ttft: 13.2}
          - {ttft: 17.2}
          - {ttft: 22.0}
          - {ttft: 27.1}
      - name: l2
        stages:
          - {ttft: 1.2}
          - {ttft: 2.3}
          - {ttft: 3.2}
          - {ttft: 5.4}
          - {ttft: 8.5}
          - {ttft: 11.7}
          - {ttft: 17.4}
          - {ttft: 20.8}
          - {ttft: 24.6}
      - name: mooncake
        stages:
          - {ttft: 1.2}
          - {ttft: 2.3}
          - {ttft: 3.1}
          - {ttft: 4.2}
          - {ttft: 5.0}
          - {ttft: 6.0}
          - {ttft: 7.1}
          - {ttft: 16.3}
          - {ttft: 23.3}
      - name: ssd
        stages:
          - {ttft: 1.2}
          - {ttft: 2.2}
          - {ttft: 3.1}
          - {ttft: 4.2}
          - {ttft: 5.0}
          - {ttft: 5.9}
          - {ttft: 7.0}
          - {ttft: 7.4}
          - {ttft: 9.4}
