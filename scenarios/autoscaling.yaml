# Does a shared tier pay when the fleet follows the day?
#
# Each new replica starts with an empty cache. Host memory comes and goes with its replica, and a shared store stays.
version: 1
model: qwen3-32b
hardware: h100-sxm
serving:
  replicas: 2
  tensor_parallel: 2
  autoscaling:
    max_replicas: 10
    target: {running: 10}
cache:
  tiers:
    remote: {capacity: 2 TB, stored_as: memory}
workload:
  kind: shared_prefix
  prefixes: 60
  order: zipf
  zipf_exponent: 0.6
  prefix_tokens: 6000
  suffix_tokens: 3000
  output_tokens: 150
  rate: 2.5
  profile: office-day
policies: [hbm, load]
