# Does retrieval-augmented generation reuse enough to cache?
#
# A document's KV depends on what precedes it, so only a leading match is reusable.
model: llama-3.1-70b
hardware: h100-sxm
serving: {tensor_parallel: 4}
cache:
  tiers:
    dram: {capacity: 1 TB}
workload:
  kind: rag
  documents: 2000
  document_tokens: {dist: lognormal, mean: 1000, std: 400}
  documents_per_request: 4
  zipf_exponent: 1
  system_tokens: 300
  requests: 1500
  rate: 1
