source: kv-tier-bench
published: d-nyamkhuu/kv-tier-bench (Apache 2.0), results/report at a8cb24a3, November 2026
setup: >-
  vLLM 0.34 on one RTX PRO 6000 gets one request, whose prefix lies only in the store under test. Here the first stage writes
  enough other prefixes to push it out of the levels above. These are the report's lone requests to the stores that it also
  gives a storage test for, and each store has only the rate of that test. `fs` is a network disk, `fs-shared` a shared file
  system, `p2p` another machine's memory, and `store` Mooncake over TCP. The figures are medians.
assumptions:
  - Qwen3-VL 32B has the shape of Qwen3 32B, and Qwen3.8 27B that of Qwen3.5 27B.
  - Prompts arrive as text.
  - The defaults of a tier of files were taken from these two stores, so they are no unseen test of those defaults.
scenario:
  model: {base: qwen3-32b, name: qwen3-32b, context_tokens: 66000}
  hardware: {base: rtx-pro-6000, name: rtx-pro-6000, network: {bandwidth: 27.4 GiB/s}}
  serving: {max_num_seqs: 32, kv_capacity_tokens: 9024}
  workload:
    kind: shared_prefix
    prefixes: 13
    order: cyclic
    prefix_tokens: 1024
    suffix_tokens: 1
    output_tokens: 1
    stages: [{concurrency: 1, requests: 13}, {concurrency: 1, requests: 1}]
  policies: [load]
  cache: {tiers: {dram: {capacity: 2768 MiB}}}
arms:
  - {name: recompute, set: {policies: [recompute]}}
  - {name: gpu, set: {policies: [hbm], serving.kv_capacity_tokens: 10000000}}
  - {name: cpu, set: {cache.tiers.dram.capacity: 1 TB}}
  - {name: fs, set: {cache.tiers.nvme: {read_bandwidth: 1.944 GiB/s, write_bandwidth: 1.48 GiB/s}}}
  - {name: p2p, set: {cache.tiers.remote: {stored_as: memory, read_bandwidth: 27.4 GiB/s}}}
  - {name: fs-shared, set: {cache.tiers.remote: {read_bandwidth: 8.167 GiB/s, write_bandwidth: 4.97 GiB/s}}}
  - {name: p2p-later, set: {cache.tiers.remote: {stored_as: memory, read_bandwidth: 27.4 GiB/s}}}
  - {name: store, set: {cache: {connector: mooncake, tiers: {remote: {read_bandwidth: 7.3 GiB/s, read_threads: 4}}}}}
studies:
  - name: kv-tier-bench/qwen3-vl-32b/1024
    arms:
      - {name: recompute, stages: [null, {ttft: 0.211}]}
      - {name: gpu, stages: [null, {ttft: 0.05788}]}
      - {name: cpu, stages: [null, {ttft: 0.06622}]}
      - {name: fs, stages: [null, {ttft: 0.3323}]}
      - {name: p2p, stages: [null, {ttft: 0.08134}]}
  - name: kv-tier-bench/qwen3-vl-32b/2048
    set:
      serving.kv_capacity_tokens: 10048
      workload.prefixes: 9
      workload.prefix_tokens: 2048
      workload.stages: [{concurrency: 1, requests: 9}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 3536 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 0.3918}]}
      - {name: gpu, stages: [null, {ttft: 0.0592}]}
      - {name: cpu, stages: [null, {ttft: 0.07312}]}
      - {name: fs, stages: [null, {ttft: 0.5437}]}
      - {name: p2p, stages: [null, {ttft: 0.1035}]}
  - name: kv-tier-bench/qwen3-vl-32b/4096
    set:
      serving.kv_capacity_tokens: 12096
      workload.prefixes: 7
      workload.prefix_tokens: 4096
      workload.stages: [{concurrency: 1, requests: 7}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 5072 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 0.776}]}
      - {name: gpu, stages: [null, {ttft: 0.06244}]}
      - {name: cpu, stages: [null, {ttft: 0.08496}]}
      - {name: fs, stages: [null, {ttft: 1.039}]}
      - {name: p2p, stages: [null, {ttft: 0.1337}]}
  - name: kv-tier-bench/qwen3-vl-32b/8192
    set:
      serving.kv_capacity_tokens: 16192
      workload.prefixes: 6
      workload.prefix_tokens: 8192
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 8144 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 1.652}]}
      - {name: gpu, stages: [null, {ttft: 0.06544}]}
      - {name: cpu, stages: [null, {ttft: 0.1096}]}
      - {name: fs, stages: [null, {ttft: 2.027}]}
      - {name: p2p, stages: [null, {ttft: 0.191}]}
  - name: kv-tier-bench/qwen3-vl-32b/16384
    set:
      serving.kv_capacity_tokens: 24384
      workload.prefixes: 6
      workload.prefix_tokens: 16384
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 14288 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 3.706}]}
      - {name: gpu, stages: [null, {ttft: 0.07288}]}
      - {name: cpu, stages: [null, {ttft: 0.156}]}
      - {name: fs, stages: [null, {ttft: 4.07}]}
      - {name: p2p, stages: [null, {ttft: 0.3145}]}
  - name: kv-tier-bench/qwen3-vl-32b/32768
    set:
      serving.kv_capacity_tokens: 40768
      workload.prefixes: 6
      workload.prefix_tokens: 32768
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 26576 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 9.146}]}
      - {name: gpu, stages: [null, {ttft: 0.08744}]}
      - {name: cpu, stages: [null, {ttft: 0.2476}]}
      - {name: fs, stages: [null, {ttft: 8.234}]}
      - {name: p2p, stages: [null, {ttft: 0.533}]}
  - name: kv-tier-bench/qwen3-vl-32b/65536
    set:
      serving.kv_capacity_tokens: 73536
      workload.prefixes: 6
      workload.prefix_tokens: 65536
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 51152 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 25.45}]}
      - {name: gpu, stages: [null, {ttft: 0.08536}]}
      - {name: cpu, stages: [null, {ttft: 0.399}]}
      - {name: fs, stages: [null, {ttft: 15.99}]}
      - {name: p2p, stages: [null, {ttft: 0.9993}]}
  - name: kv-tier-bench/qwen3.8-27b/896
    set:
      model: {base: qwen3.5-27b, name: qwen3.5-27b, recurrent: {state: 1634304 B}}
      serving.kv_capacity_tokens: 8896
      workload.prefixes: 14
      workload.prefix_tokens: 896
      workload.stages: [{concurrency: 1, requests: 14}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 668 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 0.1533}]}
      - {name: gpu, stages: [null, {ttft: 0.04793}]}
      - {name: cpu, stages: [null, {ttft: 0.05492}]}
      - {name: fs, stages: [null, {ttft: 0.1592}]}
      - {name: p2p, stages: [null, {ttft: 0.07082}]}
  - name: kv-tier-bench/qwen3.8-27b/1792
    set:
      model: {base: qwen3.5-27b, name: qwen3.5-27b, recurrent: {state: 1634304 B}}
      serving.kv_capacity_tokens: 9792
      workload.prefixes: 10
      workload.prefix_tokens: 1792
      workload.stages: [{concurrency: 1, requests: 10}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 836 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 0.2754}]}
      - {name: gpu, stages: [null, {ttft: 0.0487}]}
      - {name: cpu, stages: [null, {ttft: 0.05548}]}
      - {name: fs, stages: [null, {ttft: 0.1983}]}
      - {name: p2p, stages: [null, {ttft: 0.07308}]}
  - name: kv-tier-bench/qwen3.8-27b/4032
    set:
      model: {base: qwen3.5-27b, name: qwen3.5-27b, recurrent: {state: 1634304 B}}
      serving.kv_capacity_tokens: 12032
      workload.prefixes: 7
      workload.prefix_tokens: 4032
      workload.stages: [{concurrency: 1, requests: 7}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 1256 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 0.5689}]}
      - {name: gpu, stages: [null, {ttft: 0.05049}]}
      - {name: cpu, stages: [null, {ttft: 0.06068}]}
      - {name: fs, stages: [null, {ttft: 0.3557}]}
      - {name: p2p, stages: [null, {ttft: 0.08401}]}
  - name: kv-tier-bench/qwen3.8-27b/8064
    set:
      model: {base: qwen3.5-27b, name: qwen3.5-27b, recurrent: {state: 1634304 B}}
      serving.kv_capacity_tokens: 16064
      workload.prefixes: 6
      workload.prefix_tokens: 8064
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 2012 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 1.159}]}
      - {name: gpu, stages: [null, {ttft: 0.05427}]}
      - {name: cpu, stages: [null, {ttft: 0.0696}]}
      - {name: fs, stages: [null, {ttft: 0.5026}]}
      - {name: p2p, stages: [null, {ttft: 0.09716}]}
  - name: kv-tier-bench/qwen3.8-27b/16128
    set:
      model: {base: qwen3.5-27b, name: qwen3.5-27b, recurrent: {state: 1634304 B}}
      serving.kv_capacity_tokens: 24128
      workload.prefixes: 6
      workload.prefix_tokens: 16128
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 3524 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 2.381}]}
      - {name: gpu, stages: [null, {ttft: 0.06112}]}
      - {name: cpu, stages: [null, {ttft: 0.08502}]}
      - {name: fs, stages: [null, {ttft: 0.8998}]}
      - {name: p2p, stages: [null, {ttft: 0.1387}]}
  - name: kv-tier-bench/qwen3.8-27b/32704
    set:
      model: {base: qwen3.5-27b, name: qwen3.5-27b, recurrent: {state: 1634304 B}}
      serving.kv_capacity_tokens: 40704
      workload.prefixes: 6
      workload.prefix_tokens: 32704
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 6632 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 5.201}]}
      - {name: gpu, stages: [null, {ttft: 0.07447}]}
      - {name: cpu, stages: [null, {ttft: 0.1174}]}
      - {name: fs, stages: [null, {ttft: 1.725}]}
      - {name: p2p, stages: [null, {ttft: 0.2245}]}
  - name: kv-tier-bench/qwen3.8-27b/65408
    set:
      model: {base: qwen3.5-27b, name: qwen3.5-27b, recurrent: {state: 1634304 B}}
      serving.kv_capacity_tokens: 73408
      workload.prefixes: 6
      workload.prefix_tokens: 65408
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 12764 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 11.7}]}
      - {name: gpu, stages: [null, {ttft: 0.1009}]}
      - {name: cpu, stages: [null, {ttft: 0.1819}]}
      - {name: fs, stages: [null, {ttft: 3.344}]}
      - {name: p2p, stages: [null, {ttft: 0.3746}]}
  - name: kv-tier-bench/qwen3.8-27b/130816
    set:
      model: {base: qwen3.5-27b, name: qwen3.5-27b, recurrent: {state: 1634304 B}}
      serving.kv_capacity_tokens: 138816
      workload.prefixes: 6
      workload.prefix_tokens: 130816
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 25028 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 28.95}]}
      - {name: gpu, stages: [null, {ttft: 0.1546}]}
      - {name: cpu, stages: [null, {ttft: 0.3144}]}
      - {name: fs, stages: [null, {ttft: 6.472}]}
      - {name: p2p, stages: [null, {ttft: 0.6923}]}
  - name: kv-tier-bench/qwen3.5-9b/3840
    set:
      model: {base: qwen3.5-9b, name: qwen3.5-9b, recurrent: {state: 1097728 B}}
      serving.kv_capacity_tokens: 11840
      workload.prefixes: 8
      workload.prefix_tokens: 3840
      workload.stages: [{concurrency: 1, requests: 8}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 610 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 0.1698}]}
      - {name: cpu, stages: [null, {ttft: 0.03077}]}
      - {name: fs, stages: [null, {ttft: 0.1409}]}
      - {name: fs-shared, stages: [null, {ttft: 0.1835}]}
      - {name: gpu, stages: [null, {ttft: 0.02431}]}
      - {name: p2p, stages: [null, {ttft: 0.05839}]}
      - {name: p2p-later, stages: [null, {ttft: 0.04495}]}
      - {name: store, stages: [null, {ttft: 0.06234}]}
  - name: kv-tier-bench/qwen3.5-9b/16320
    set:
      model: {base: qwen3.5-9b, name: qwen3.5-9b, recurrent: {state: 1097728 B}}
      serving.kv_capacity_tokens: 24320
      workload.prefixes: 6
      workload.prefix_tokens: 16320
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 1780 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 0.7565}]}
      - {name: cpu, stages: [null, {ttft: 0.04854}]}
      - {name: fs, stages: [null, {ttft: 0.4906}]}
      - {name: fs-shared, stages: [null, {ttft: 0.7326}]}
      - {name: gpu, stages: [null, {ttft: 0.0405}]}
      - {name: p2p, stages: [null, {ttft: 0.1131}]}
      - {name: p2p-later, stages: [null, {ttft: 0.07744}]}
      - {name: store, stages: [null, {ttft: 0.1344}]}
  - name: kv-tier-bench/qwen3.5-9b/32640
    set:
      model: {base: qwen3.5-9b, name: qwen3.5-9b, recurrent: {state: 1097728 B}}
      serving.kv_capacity_tokens: 40640
      workload.prefixes: 6
      workload.prefix_tokens: 32640
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 3310 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 1.616}]}
      - {name: cpu, stages: [null, {ttft: 0.06847}]}
      - {name: fs, stages: [null, {ttft: 0.8705}]}
      - {name: fs-shared, stages: [null, {ttft: 1.372}]}
      - {name: gpu, stages: [null, {ttft: 0.04828}]}
      - {name: p2p, stages: [null, {ttft: 0.19}]}
      - {name: p2p-later, stages: [null, {ttft: 0.123}]}
      - {name: store, stages: [null, {ttft: 0.2193}]}
  - name: kv-tier-bench/qwen3.5-9b/65280
    set:
      model: {base: qwen3.5-9b, name: qwen3.5-9b, recurrent: {state: 1097728 B}}
      serving.kv_capacity_tokens: 73280
      workload.prefixes: 6
      workload.prefix_tokens: 65280
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 6370 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 3.661}]}
      - {name: cpu, stages: [null, {ttft: 0.1163}]}
      - {name: fs, stages: [null, {ttft: 1.569}]}
      - {name: fs-shared, stages: [null, {ttft: 3.33}]}
      - {name: gpu, stages: [null, {ttft: 0.07352}]}
      - {name: p2p, stages: [null, {ttft: 0.3562}]}
      - {name: p2p-later, stages: [null, {ttft: 0.2168}]}
      - {name: store, stages: [null, {ttft: 0.4035}]}
  - name: kv-tier-bench/qwen3.5-9b/130880
    set:
      model: {base: qwen3.5-9b, name: qwen3.5-9b, recurrent: {state: 1097728 B}}
      serving.kv_capacity_tokens: 138880
      workload.prefixes: 6
      workload.prefix_tokens: 130880
      workload.stages: [{concurrency: 1, requests: 6}, {concurrency: 1, requests: 1}]
      cache: {tiers: {dram: {capacity: 12520 MiB}}}
    arms:
      - {name: recompute, stages: [null, {ttft: 9.124}]}
      - {name: cpu, stages: [null, {ttft: 0.2086}]}
      - {name: fs, stages: [null, {ttft: 2.474}]}
      - {name: fs-shared, stages: [null, {ttft: 8.133}]}
      - {name: gpu, stages: [null, {ttft: 0.1239}]}
      - {name: p2p, stages: [null, {ttft: 0.6578}]}
      - {name: p2p-later, stages: [null, {ttft: 0.311}]}
      - {name: store, stages: [null, {ttft: 0.7757}]}
