# Is caching worth it when requests share a set of long prefixes?
# A file to start from. Only model, hardware and workload are required; `kvworth list` shows the catalog.
version: 1
model: llama-3.1-70b  # or a config.json, or {base: llama-3.1-70b, kv_heads: 64}
hardware: h100-sxm  # or your own YAML, or {base: h100-sxm, price: {usd_per_hour: 2}}
serving:
  engine: vllm  # or sglang, or vllm-2025: its scheduler and its defaults
  replicas: 2  # what you run today; `run` finds how many you need
  tensor_parallel: 4
  kv_dtype: bf16
  # routing: llm_d  # yours, if you have one: llm_d | dynamo | sglang | round_robin | random; else `run` advises one
cache:
  connector: vllm  # the product that moves the KV: vllm | lmcache | lmcache_server | hicache | ideal
  eviction: lru
  tiers:  # below HBM, nearest first; unset keys come from the hardware profile
    dram: {capacity: 500 GB}  # its price: usd_per_gb_month, a flat usd_per_month, or comes_with_node: true
    # remote: {capacity: 100 TB, read_bandwidth: 25 Gb/s, latency: 2 ms}
workload:
  kind: shared_prefix  # or chat, batch, rag, agent, mix, trace
  prefixes: 400
  prefix_tokens: 6000
  suffix_tokens: 200
  output_tokens: {dist: lognormal, mean: 250, std: 150}
  requests: 2000
  rate: 2  # Poisson arrivals a second; or concurrency: N for a closed loop
policies: [recompute, hbm, load, adaptive]
slo: {ttft: 2 s, tpot: 50 ms, confidence: 0.9}  # the fleet meets it on nine real machines in ten
objective: ttft  # ttft | throughput | cost
warmup: auto  # measure once caches and sessions have settled; or a share of the requests to leave out
seed: 0
