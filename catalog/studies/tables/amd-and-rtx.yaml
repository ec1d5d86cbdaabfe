published: >-
  d-nyamkhuu/kv-tier-bench (Apache 2.0), figures from SemiAnalysisAI/InferenceX-app and cloudrift-ai/server-benchmark,
  recipes in ROCm/ATOM (MIT), and docs/dev-docker in ROCm/vllm
rules:
  - why: A connector was on, which takes little from a prefill. The figures are medians of a few repeats.
    where: {source: kv-tier-bench}
    replace: {flag: ""}
  - why: Its text model has that shape.
    where: {source: kv-tier-bench, model: qwen3-vl-32b}
    replace: {model: qwen3-32b}
  - why: Its KV and its state have the sizes of that model's, so the rest of its shape is taken to be the same.
    where: {source: kv-tier-bench, model: 'qwen3\.8-27b'}
    replace: {model: qwen3.5-27b}
  - why: They mix releases, and their mean TTFTs are up to five times the medians. The KV type is that of InferenceX's scripts.
    where: {source: inferencex-app}
    assume: {noise: 0.15, kv_dtype: fp8, compare_ttft: median}
  - why: They are labelled as speculative, but stream one token at a time.
    where: {source: inferencex-app, flag: labelled_mtp_but_one_token_a_chunk}
    replace: {flag: ""}
  - why: >-
      AMD's own engine, with an all-reduce in four bits. Its TTFT is half of a whole wave's prefill, so it is taken to
      prefill before it decodes.
    where: {source: atom}
    assume: {noise: 0.15, kv_dtype: fp8, compare_ttft: mean}
    replace: {flag: ""}
    set: {serving.engine: {base: vllm-2025, scheduler: prefill_first}}
  - why: The experts are dealt out to all accelerators.
    where: {source: atom, gpus: "4"}
    assume: {expert_parallel: 4}
  - why: The same.
    where: {source: atom, gpus: "8"}
    assume: {expert_parallel: 8}
  - why: An offline batch. Its KV type is unclear, and is taken to be that of its checkpoint.
    where: {source: rocm-vllm}
    assume: {noise: 0.1, kv_dtype: fp8}
    replace: {flag: ""}
    set: {serving.prompts: in_process}
  - why: The rows stay flagged, so they are shown and not counted. AWQ has four bits.
    where: {source: cloudrift}
    replace: {weight_dtype: int4}
  - why: It has that shape.
    where: {source: cloudrift, model: qwen3-coder-30b-a3b}
    replace: {model: qwen3-30b-a3b}
  - why: Each of the two cards has a replica.
    where: {source: cloudrift, options: .*two replicas.*}
    assume: {replicas: 2}
  - why: The two cards are a pipeline.
    where: {source: cloudrift, options: .*pipeline-parallel-size 2.*kv-cache-dtype fp8.*}
    assume: {pipeline_parallel: 2, kv_dtype: fp8}
