# Is a host tier worth it for agents that pause for tools?
#
# The context grows with each call, fans out now and then, and is compacted when it gets long.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  tiers:
    dram: {capacity: 1 TB}
workload:
  kind: agent
  tasks: 60
  steps: {dist: uniform, min: 10, max: 30}
  system_tokens: 4000
  tool_tokens: {dist: lognormal, mean: 1500, std: 1500}
  output_tokens: {dist: lognormal, mean: 150, std: 100}
  tool_time: {dist: exponential, mean: 30 s}
  fan_out: 3
  fan_out_every: 8
  compact_at_tokens: 40k
  rate: 0.03
slo: {ttft: 5 s}  # a whole context takes 4 s to recompute
