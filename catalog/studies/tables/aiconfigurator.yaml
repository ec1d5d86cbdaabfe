published: silicon_sample.csv in ai-dynamo/aiconfigurator (Apache 2.0), which includes runs of SemiAnalysis's InferenceMAX
rules:
  - why: The scripts of protocol A draw each length between 0.8 and 1 times the stated one.
    where: {protocol: A}
    assume: {min_length_share: 0.8}
  - why: These runs of vLLM have the defaults and the kernels of 2025, whatever release they name.
    where: {protocol: A|B, engine: vllm|}
    set: {serving.engine: vllm-2025}
  - why: Protocol B is not published, so it is not known what its TTFT includes.
    where: {protocol: B}
    assume: {compare_ttft: never}
  - why: The KV type is not recorded. The script says FP8, and on these two the runs fill memory where FP8 would. On the H100 they fill it where 16 bits would.
    where: {protocol: A, model: 'llama-3\.1-70b', hardware: h200|b200}
    assume: {kv_dtype: fp8}
  - why: The runs with experts are taken to have the FP8 KV of the scripts.
    where: {protocol: A, mode: (dis)?aggregated}
    assume: {kv_dtype: fp8}
  - why: They mix engines and releases, and their KV type is assumed.
    where: {protocol: A|B, mode: (dis)?aggregated}
    assume: {noise: 0.15}
  - why: InferenceX's scripts draft one token with data-parallel attention.
    where: {protocol: A|B, speculative: mtp.*, attention_data_parallel: '[2-9]|\d\d+'}
    assume: {draft_tokens: 1}
  - why: The source multiplied two sizes, and the row has the right one.
    where: {flag: 'source_says_\d+_gpus'}
    replace: {flag: ""}
  - why: Half of the published disaggregated set-ups speculate, and few of the others.
    where: {protocol: A|B, speculative: unknown, prefill_replicas: '\d+'}
    assume: {flag: speculation unknown}
